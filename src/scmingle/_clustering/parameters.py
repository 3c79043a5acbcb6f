"""The tuned values of the clustering and of the neighbour graph."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ClusteringParameters:
    """Hyperparameters of k-medoids, automatic clustering, the neighbour search and diffusion pseudotime.

    "The clustering benchmark" is the data sets of ``benchmarks/topics_clusters.py``.
    """

    # k-medoids

    pam_sample_size: int = 3000
    """The number of cells on which FasterPAM runs with a full distance matrix. Origin: set by hand."""
    min_sampled_cells_per_medoid: int = 8
    """That sample is enlarged to this many cells for each medoid. Origin: set by hand."""
    n_initializations: int = 4
    """The number of k-means++ initializations of FasterPAM. Origin: set by hand."""
    swap_sample_size: int = 30_000
    """The number of cells on which screened swaps are evaluated. Origin: set by hand."""
    screening_sample_size: int = 1500
    """The number of cells on which each candidate's change in loss is estimated. Origin: set by hand."""
    n_swap_candidates: int = 500
    """The number of candidates that pass a screening, divided equally among the clusters. Origin: set by hand."""
    max_screening_iterations: int = 5
    """The maximum number of rounds of screening and swapping. Origin: set by hand."""
    screening_tolerance: float = 3e-4
    """Screening stops when the relative decrease in loss is at most this. Origin: set by hand."""
    n_medoid_candidates: int = 48
    """A medoid update evaluates this many cells, the nearest to the geometric median. Origin: set by hand."""
    n_weiszfeld_iterations: int = 2
    """The number of iterations that approximate that geometric median. Origin: set by hand."""
    max_refinement_iterations: int = 12
    """The maximum number of alternating medoid updates and assignments on all cells. Origin: set by hand."""
    refinement_tolerance: float = 1e-5
    """Refinement stops when the relative decrease in loss is at most this. Origin: set by hand."""

    # Automatic clustering

    automatic_sample_size: int = 20_000
    """The number of cells on which the clusters are selected. Origin: set by hand."""
    n_top_cells_per_topic: int = 50
    """The cells with the highest proportion of each topic are added to that sample. Origin: set by hand."""
    subclusters_per_cluster: int = 3
    """The over-clustering factor. Over-clustering resolves types that form a continuum. Origin: set by hand."""
    min_cells_per_subcluster: int = 8
    """The lower bound on the mean size of the subclusters. Origin: set by hand."""
    n_lloyd_iterations: int = 10
    """The number of k-means iterations of the over-clustering. Origin: set by hand."""
    n_mixture_iterations: int = 9
    """The number of EM iterations of the Gaussian mixture, after its initialization. Origin: set by hand."""
    resolution_exponent: float = 0.5
    """The number of clusters is proportional to ``resolution`` to this power.

    Origin: set by hand, to approximate the growth of the number of Leiden clusters.
    """

    # Distinctness of two clusters

    min_cluster_size: int = 5
    """A smaller cluster is merged with the most similar one. Origin: set by hand."""
    min_separation: float = 2
    """The minimum distance between two centroids, in standard deviations of the noise.

    Origin: derived. The halves of a split Gaussian are ``2 sqrt(2 / pi) = 1.6`` standard deviations apart, and an
    equal mixture of two Gaussians is bimodal above 2.
    """
    min_marker_score: float = 0.22
    """The minimum marker score of two clusters; approximately that of naive and memory T cells.

    Origin: tuned on the clustering benchmark.
    """
    distance_exponent: float = 1 / 2
    """The power of the standardized distance in the marker score. Origin: tuned on the clustering benchmark."""
    support_exponent: float = 1 / 4
    """The power of the support in the marker score. Origin: tuned on the clustering benchmark."""
    min_support: float = 0.005
    """The lower bound on the support, so that well-separated types stay distinct in small data. Origin: set by hand."""
    max_support: float = 1
    """The upper bound on the support, so that states of one type stay merged in large data. Origin: set by hand."""
    max_batch_penalty: float = 0.5
    """The fraction by which the marker score is reduced for clusters with no batch in common. Origin: set by hand."""
    n_markers: int = 3
    """The number of marker genes in each direction whose log fold changes are averaged. Origin: set by hand."""
    n_candidate_genes: int = 3000
    """Markers are selected among this many genes, those of highest probability in any topic. Origin: set by hand."""
    pseudocount_factor: float = 3
    """The pseudocount of the fold changes, as a multiple of the size-weighted median gene abundance.

    It shrinks the fold changes of genes that are not several times as abundant as that median. Origin: set by hand.
    """
    min_baseline_fold_change: float = 1.5
    """The lower bound on the baseline by which marker fold changes are normalized.

    It keeps small fold changes from being inflated when all subclusters are similar. Origin: set by hand.
    """

    # Neighbour graph and pseudotime

    max_exact_search_cells: int = 10_000
    """The neighbour search is exact up to this number of cells. Origin: set by hand."""
    cells_per_pivot: int = 200
    """The approximate search samples one pivot for this many cells. Origin: set by hand."""
    pivots_per_cell: int = 24
    """Each cell is a candidate in the inverted lists of this many nearest pivots. Origin: set by hand."""
    n_nn_descent_neighbors: int = 15
    """The number of each cell's neighbours that NN-descent expands. Origin: set by hand."""
    n_nn_descent_iterations: int = 2
    """The number of NN-descent steps after the pivot search. Origin: set by hand."""
    n_diffusion_components: int = 10
    """The number of diffusion components of the pseudotime. Origin: published, the default of ``scanpy.tl.dpt``."""


DEFAULT_CLUSTERING_PARAMETERS = ClusteringParameters()
