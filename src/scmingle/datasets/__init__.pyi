from ._gene_starts import gene_starts as gene_starts
from ._real import buenrostro_hematopoiesis as buenrostro_hematopoiesis
from ._real import pbmc_facs as pbmc_facs
from ._real import snare_cortex as snare_cortex
from ._simulate_peaks import simulate_peaks as simulate_peaks
from ._simulate_rna import simulate_rna as simulate_rna
