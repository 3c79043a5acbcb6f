from ._annotation import annotation_scores as annotation_scores
from ._annotation import calibration_error as calibration_error
from ._annotation import imbalance_degree as imbalance_degree
from ._annotation import novel_type_scores as novel_type_scores
from ._annotation import rare_type_scores as rare_type_scores
from ._annotation import scores_by_type as scores_by_type
from ._clustering import eca as eca
from ._clustering import ecp as ecp
