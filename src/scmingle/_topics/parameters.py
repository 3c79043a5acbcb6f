"""The tuned values of the topic model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TopicParameters:
    """The hyperparameters that are not options of ``tl.lda_topics``."""

    # EM
    max_momentum: float = 0.9
    """The limit of the momentum schedule. Origin: set by hand."""
    iterations_per_pass: int = 2
    """EM iterations on each cell per pass. The second reads its genes from the CPU cache, and saves a whole pass.
    Origin: set by hand."""
    convergence_window: int = 5
    """The number of passes over which the change in log-likelihood is averaged. Origin: set by hand."""
    inference_iterations: int = 20
    """EM iterations for cells that are added to the sample or used to compare refits. Origin: set by hand."""

    # Sparse data
    min_counts_per_parameter: float = 12
    """With fewer counts than this per entry of ``beta``, genes are treated as sparse data, like peaks.
    Origin: set by hand."""
    typical_n_topics: int = 8
    """The number of topics assumed for that decision if ``n_topics`` is ``None``. Origin: set by hand."""
    sparse_tol_factor: float = 20
    """The factor on ``tol`` for sparse data, where late passes raise the training likelihood and lower the held-out
    one. Origin: set by hand."""
    background_prior_factor: float = 5
    """For sparse data, the pseudo-counts that follow the overall gene frequencies, per uniform pseudo-count.
    Origin: set by hand."""
    max_left_out_fraction: float = 0.9
    """The largest fraction of a topic that the leave-one-out correction subtracts; a topic may consist of one cell.
    Origin: set by hand."""

    # Passes over all cells, after a fit on a sample
    max_full_passes: int = 15
    """Origin: tuned on real data, where five passes ended over 0.005 nats per transcript below a fit on all cells."""
    full_pass_tol: float = 3e-4
    """The smallest gain, in nats per transcript, after which another pass is run. Origin: set by hand."""
    first_full_pass_iterations: int = 12
    """EM iterations on each cell in the first pass, which starts from uniform proportions. Origin: set by hand."""
    full_pass_iterations: int = 3
    """EM iterations on each cell in the later passes. Origin: set by hand."""

    # PCA
    eigensolver_iterations: int = 5
    """LOBPCG iterations. Origin: set by hand."""
    rank_estimation_iterations: int = 10
    """LOBPCG iterations when significant components are counted, for which the weakest must converge too.
    Origin: set by hand."""
    noise_edge_iterations: int = 4
    """Fixed-point iterations for the Marchenko-Pastur edge. Origin: set by hand."""
    min_features_for_noise_edge: int = 50
    """Smaller panels keep all components: the edge is estimated from many features that contain only noise.
    Origin: set by hand."""
    min_similarity_to_mean: float = 0.3
    """The lower bound in the depth correction, which limits the amplification of noise in nearly empty cells.
    Origin: set by hand."""
    depth_polynomial_degree: int = 4
    """The degree of the polynomial in log gene frequency that models the effect of depth. Origin: set by hand."""

    # Initialization
    initial_clusters_per_topic: int = 2
    """The number of k-means clusters per topic, before Ward linkage merges them. Origin: set by hand."""
    initial_kmeans_iterations: int = 3
    """Lloyd's iterations on those clusters. Origin: set by hand."""
    initial_smoothing: float = 0.3
    """The weight of the average cell in the initial ``beta`` and ``theta``, so that no entry starts at zero.
    Origin: set by hand."""
    max_rare_relative_size: float = 0.05
    """An initial cluster below this fraction of the mean cluster size is a rare type. Origin: set by hand."""

    # Selection of the number of topics
    n_topics_grid: tuple[int, ...] = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96)
    """The candidates, which double every two entries. One topic is the baseline. Origin: set by hand."""
    complexity_penalty: float = 0.002
    """The penalty per topic, as a fraction of the largest gain over the baseline. Origin: set by hand."""
    held_out_stride: int = 5
    """One in this many cells is held out. Origin: set by hand."""
    selection_passes: int = 14
    """The maximum number of passes for each candidate. Origin: set by hand."""
    selection_tol: float = 3e-4
    """The lower bound on ``tol`` for each candidate. Origin: set by hand."""
    held_out_iterations: int = 15
    """EM iterations on each held-out cell. Origin: set by hand."""

    # Rare types
    min_cells_for_rare_search: int = 5000
    """Among fewer cells, PCA detects a type of ``min_rare_type_size`` cells. Origin: set by hand."""
    min_rare_type_size: int = 5
    """The minimum number of cells in a rare type. Origin: set by hand."""
    cells_per_outlier: int = 50
    """One in this many cells is treated as an outlier; PCA detects any more frequent type. Origin: set by hand."""
    outlier_components: int = 16
    """The number of principal components of the outliers, which bounds the types per round. Origin: set by hand."""
    min_outlier_clusters: int = 12
    """The outliers are split into at least this many clusters, since a few cells may have no significant component
    even among them. Origin: set by hand."""
    rare_search_rounds: int = 3
    """The maximum number of searches for rare types. Origin: set by hand."""
    trial_iterations: int = 6
    """The passes, EM iterations or Lloyd's iterations of each trial in that search. Origin: set by hand."""
    merge_trial_passes: int = 18
    """The maximum number of passes after two topics are merged. Origin: set by hand."""
    fold_change_pseudo_count: float = 2.0
    """The pseudo-count in the fold changes that define a candidate topic. Origin: set by hand."""
    min_rare_gain: float = 0.02
    """The minimum gain of a rare type's cells, in nats per transcript. Origin: set by hand."""
    selection_bias_factor: float = 2
    """The minimum gain of a rare type, as a multiple of the gain expected under the null. Origin: set by hand."""
    max_merge_loss: float = 3
    """The largest loss, in nats per cell, from merging topics for a rare type. A topic that fits only noise gains up to
    about this, so likelihood alone would prefer it to the rare type. Origin: set by hand."""
    initial_rare_proportion: float = 0.9
    """The initial proportion of a rare type's topic in its cells. Origin: set by hand."""
    min_rare_proportion: float = 0.25
    """Only cells with this proportion of a rare type's topic update it. The small proportions in all other cells would
    outweigh the type and bias the topic to the average cell. Origin: set by hand."""
    below_threshold_weight: float = 0.9
    """The factor on that topic's responsibilities in other cells, which retain the topic only if it fits their counts
    about 10% better. Origin: set by hand."""

    # Batches
    batch_effect_pseudo_count: float = 1.0
    """Shrinks the batch effects of genes with few counts towards 1. Origin: set by hand."""
    pilot_n_topics: int = 16
    """The number of topics in the fit that estimates gene weights, if ``n_topics`` is ``None``. Origin: set by hand."""
    pilot_passes: int = 20
    """The maximum number of passes of that fit. Origin: set by hand."""
    half_weight_variance: float = 0.125
    """The variance of a gene's log batch effects at which its weight is 1/2. Origin: set by hand, close to the
    ``(log(2) / 2)**2 = 0.12`` of a twofold change between two equal batches."""

    # Stability
    refit_cell_fraction: float = 0.8
    """The fraction of the cells in each refit. Origin: set by hand."""

    # Projection
    projection_iterations: int = 40
    """EM iterations on each query cell. Origin: set by hand."""
    min_matched_fraction: float = 0.05
    """The fraction of the shorter gene list that must match. Fewer matches are spurious, such as clone names among
    Ensembl IDs. Origin: set by hand."""
    min_coverage: float = 0.5
    """A warning is issued if the shared genes hold less of the average topic. Origin: set by hand."""

    # Interpretation
    relevant_gene_mass: float = 0.8
    """The probability mass of a topic's relevant genes. Origin: published, in equation 4 of the LDA paper."""
    min_cells_per_sample: int = 5
    """Samples with fewer cells are excluded from a comparison of conditions, as their means are too noisy for an
    unweighted test. Origin: set by hand."""


DEFAULT_TOPIC_PARAMETERS = TopicParameters()
