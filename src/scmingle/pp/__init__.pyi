from ._balance_classes import balance_classes as balance_classes
from ._filter_peaks import filter_peaks as filter_peaks
from ._gene_activity import gene_activity as gene_activity
from ._hellinger_neighbors import hellinger_neighbors as hellinger_neighbors
from ._liftover import liftover as liftover
from ._tfidf import tfidf as tfidf
from ._unify_peaks import unify_peaks as unify_peaks
