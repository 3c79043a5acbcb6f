"""The tuned values of the default recipe, and the published settings of the paper's recipe."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class AnnotationParameters:
    """The tuned values of the default recipe. Setting a ``use_*`` field to ``False`` ablates one stage."""

    # Stages
    use_depth_matching: bool = True
    """Downsample the reference to the depth of a shallower query. Origin: the ablation benchmark."""
    use_cluster_novelty: bool = True
    """Detect query clusters that match no reference type. Origin: the ablation benchmark."""
    use_batch_shift: bool = True
    """Subtract the displacement that is common to the query's types. Origin: the ablation benchmark."""
    use_novel_subtypes: bool = True
    """Detect regions with an excess of query cells over reference cells. Origin: the ablation benchmark."""
    use_knn_smoothing: bool = True
    """Smooth the query's embedding over its nearest neighbors. Origin: the ablation benchmark."""
    use_self_training: bool = True
    """Refit the discriminant with pseudo-labelled query cells. Origin: the ablation benchmark."""
    use_logistic_regression: bool = True
    """Refine the discriminant's coefficients by logistic regression. Origin: the ablation benchmark."""
    use_calibration: bool = True
    """Fit the class priors and the temperature. Origin: the ablation benchmark."""

    # Similarity
    feature_pseudocount_fraction: float = 0.04
    """The pseudocount in the classifier's feature weights, as a fraction of the median total. Origin: set by hand."""
    cluster_pseudocount_fraction: float = 0.15
    """The same fraction for the query's clusters. Origin: set by hand."""
    pseudobulk_pseudocount_fraction: float = 0.15
    """The same fraction for pseudobulk profiles. Origin: set by hand."""
    min_depth_fraction: float = 0.1
    """A cell with under this fraction of the median number of non-zeros is not used to fit components or clusters.

    Origin: set by hand.
    """

    # Query clusters
    n_cluster_components: int = 24
    """The number of spectral components of the query, before noise components are dropped. Origin: set by hand."""
    n_cluster_solver_iterations: int = 3
    """The LOBPCG iterations for those components. Origin: set by hand."""
    cluster_kernel_bandwidth: float = 0.02
    """The cosine distance at which a cluster's pseudobulk includes another's with weight 1/e. Origin: set by hand."""

    min_lineage_distance: float = 0.14
    """The ``-log(cosine)`` above which clusters are separate lineages.

    Origin: set by hand, below the distance between B and T cells and above that between T and NK cells.
    """

    # Match model. After changing a value that a statistic depends on, run benchmarks/fit_match_model.py.
    cluster_residual_ratio: float = 0.5
    """The signal-to-noise ratio of a cluster's residual at which its novelty is halved.

    Origin: set by hand. Of the peak clusters of known types in the reference's own data set, 94% are below it.
    """
    sorted_residual_ratio: float = 0.18
    """The same for the confounding in a sorted sample, whose profile is not selected on noise. Origin: set by hand."""
    min_type_distance: float = 0.07
    """Two clusters are concordant only if their types are this far apart, as subtypes are not. Origin: set by hand."""
    min_distance_ratio: float = 0.2
    """Two clusters are concordant only if they retain this fraction of their types' distance. Origin: set by hand."""
    noise_fraction: float = 0.1
    """The fraction of the noise that is retained in a noise-corrected squared norm. Origin: set by hand."""
    top_quantile: float = 0.85
    """The quantile over clusters that represents the query's best matches. Origin: set by hand."""
    centering_fraction: float = 0.85
    """The fraction of the mean that is subtracted; with 1, a sorted sample has no signal. Origin: set by hand."""
    n_centering_iterations: int = 4
    """The number of alternations between matching and centering. Origin: set by hand."""

    # Features
    n_feature_components: int = 32
    """The number of spectral components among each modality's features. Origin: set by hand."""
    n_feature_solver_iterations: int = 6
    """The LOBPCG iterations for those components. Origin: set by hand."""
    affinity_offset: float = 1.0
    """Added to an affinity before the log, as a shallow cell may share no peak with a type through sampling alone.

    Origin: set by hand.
    """
    max_downsampling_ratio: float = 0.7
    """The reference is downsampled if the query's depth is under this fraction of its depth. Origin: set by hand."""

    # Discriminant and batch correction
    min_covariance_shrinkage: float = 0.25
    """The minimum weight of the diagonal in the within-type covariance. Origin: set by hand."""
    min_embedding_dimensions: int = 16
    """The width of the stored embedding, unless there are more types. Origin: set by hand."""
    min_shift_cells: int = 4
    """The number of query cells that a type needs to contribute to the batch shift. Origin: set by hand."""
    shift_half_weight_cells: float = 10
    """The number of query cells at which a type has half of its full weight in the batch shift. Origin: set by hand."""
    pseudo_label_prior_exponent: float = 0.5
    """The exponent of the class priors in assigning pseudo-labels. Origin: set by hand."""
    small_type_cells: float = 20
    """With fewer reference cells than about this, the query determines a type's centroid. Origin: set by hand."""

    # kNN smoothing
    min_neighbors: int = 3
    """The lower bound on the number of neighbors. Origin: set by hand."""
    max_neighbors: int = 15
    """The upper bound on the number of neighbors. Origin: set by hand."""
    cells_per_neighbor: int = 16
    """The number of query cells for each neighbor, between those bounds. Origin: set by hand."""

    # Logistic regression and calibration
    ridge_penalty: float = 400.0
    """The L2 penalty on the deviation from the discriminant's coefficients. Origin: set by hand."""
    max_logistic_iterations: int = 15
    """The limit on L-BFGS iterations. Origin: set by hand."""
    prior_exponent: float = 0.4
    """The exponent of the class priors in the predicted probabilities.

    Training is balanced. An exponent of 1 would maximize accuracy, but suppress rare types and so lower macro-F1.
    Origin: set by hand.
    """
    prior_pseudocount: float = 100
    """The weight, in cells, of the reference's composition in the estimate of the query's. Origin: set by hand."""
    label_smoothing_count: float = 0.5
    """The number of errors that is assumed in addition to those observed, as a small reference may show none.

    Origin: set by hand, by analogy with the smoothed targets of Platt scaling.
    """

    # Peak masks, which explain this model's predictions
    n_mask_steps: int = 15
    """The number of mirror descent steps; with 0, the masks follow from the prior alone. Origin: set by hand."""
    mask_step_size: float = 0.1
    """The mean absolute change per step in the logits of the peaks with the largest gradients. Origin: set by hand."""
    mask_prior_weight: float = 2.0
    """The factor from the log probability that a peak is specific to its initial logit. Origin: set by hand."""
    mask_nnz_per_step: int = 600_000
    """The approximate number of non-zeros in each mini-batch. Origin: set by hand."""


@dataclass(frozen=True, kw_only=True)
class PaperRecipeParameters:
    """The settings of ``recipe="paper"``. Where the MINGLE paper states none, they are those of its package."""

    min_open_fraction: float = 0.01
    """The fraction of cells in which a peak must be accessible. Origin: published, in the paper."""
    cells_per_type: int = 300
    """The size of each type after balancing. Origin: published, in the paper."""
    mask_rate: float = 0.15
    """The fraction of non-zeros that is masked in a copy of a cell. Origin: published, in the paper."""
    n_hidden_units: int = 144
    """The width of the contrastive network's hidden layer. Origin: published, in package version 1.1.0."""
    n_embedding_dimensions: int = 16
    """The width of the contrastive network's output. Origin: published, in package version 1.1.0."""
    max_contrastive_steps: int = 100
    """The limit on the contrastive network's Adam steps. Origin: published, in package version 1.1.0."""
    contrastive_learning_rate: float = 1e-3
    """The learning rate of those steps. Origin: published, in package version 1.1.0."""
    contrastive_tolerance: float = 0.003
    """Training stops when the pairs' cosines are within this mean squared error of 1 and 0. Origin: set by hand."""
    n_neighbors: int = 3
    """The number of neighbors in both kNN graphs. Origin: set by hand, as the package's graph has self-loops only."""
    gcn_hidden_units: tuple[int, ...] = (128, 64)
    """The widths of the graph network's hidden layers. Origin: published, in package version 1.1.0."""
    n_gcn_steps: int = 150
    """The number of the graph network's Adam steps. Origin: published, in package version 1.1.0."""
    gcn_learning_rate: float = 1e-4
    """The learning rate of those steps. Origin: published, in package version 1.1.0."""
    n_hull_dimensions: int = 4
    """The dimension of the subspaces in which convex hulls are built. Origin: published, in package version 1.1.0."""


DEFAULT_RECIPE_PARAMETERS = AnnotationParameters()
PAPER_RECIPE_PARAMETERS = PaperRecipeParameters()
