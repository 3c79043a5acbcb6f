"""Download the files of the real data sets into a cache, and verify their checksums."""

import os
from pathlib import Path
from typing import NamedTuple

from .._io.extras import import_extra

BASE_URL = "https://raw.githubusercontent.com/"
CacheDir = str | os.PathLike[str] | None


class RemoteSource(NamedTuple):
    """A directory at a fixed commit of a public repository, and the SHA-256 checksum of each file to download."""

    directory: str
    checksums: dict[str, str]


SOURCES = {
    "snare_cortex": RemoteSource(
        "PeterZZQ/scMoMaT/dbd954de4b1be415cdea543baf2856df0fda6992/data/real/MOp_5batches/",
        {
            "RxC1.npz": "59d6f46dc4e908194bfc859b7773bc666d96ab74d9386b0a8f92d6b29dfcacf7",
            "GxC1.npz": "44e48e6243954feafe0541f33b6b116093ca1ed4a25fc2f3ca146d89d1ab1bab",
            "meta_c1.csv": "05ea13be8042f66ee51516ccf9fd28ca43972498a69748a9e89b5b1ca280b037",
            "regions.txt": "d77319b1ad8a51af2c97ffa5d23d5458e95356b1926e9ae4e0ab821cc7e492a3",
            "genes.txt": "9d722d1d281f5ff152dc8a1fb257fec883b8aa28ea3f4f79783d0595dd8b4833",
        },
    ),
    "buenrostro_hematopoiesis": RemoteSource(
        "cuhklinlab/RA3/88d0449d729fa6c5b19a6a5d504174ba0f5627e2/data/",
        {
            "donorBM0828_sc_mat.rda": "29984eae24a48cd9e634dc20983a7526683046d20af6795348e149d026399606",
            "donorBM0828_label_mat.rda": "838b0f9d0315c5bad0e547b5cda48553d7e33df10c23d641dc08b7d2c8a51dc1",
            "donorBM0828_peak_vec.rda": "c8b372f8b56996820149407f65342b52a5d77b4b7b614891c0c79b25b1213e1b",
        },
    ),
    "pbmc_facs": RemoteSource(
        "stephenslab/fastTopics/8406f5f4de379e7ff8b43ecfee93cca42a8e7a57/data/",
        {
            "pbmc_facs.RData": "90ae0879b8c7ba4d456f9a0d1be964213b0dda6788a7b05b48d867b9f76f2946",
        },
    ),
}
TSS_FILES = {
    "hg38": "17f8b94ce0c1b086e95804c26691729d6767de175c68fbb0dfa4b1e46ad3ef1a",
    "hg19": "259eafcb166e66d20cf20f2ddc8438dfe877ab569643d7c88d6aba2394c47fab",
    "mm10": "3394d060e4bb27a1e57034134e2595013ea4f92a08f463d7499a542e4092a147",
    "mm9": "36b94fe0b83485445c8e0ec6d14e24dbbdf5e8a065a8db1351aef553459e32cf",
}
_RGREAT_DIRECTORY = "jokergoo/rGREAT/f5c3ad1bbf46485bac2fbc9dc05a3051e974cafa/inst/extdata/"
SOURCES |= {
    f"gene_starts_{assembly}": RemoteSource(_RGREAT_DIRECTORY, {f"GREATv4.genes.{assembly}.tsv.gz": checksum})
    for assembly, checksum in TSS_FILES.items()
}


def fetch_files(dataset: str, cache_dir: CacheDir) -> dict[str, Path]:
    """Return the local path of each file of ``dataset`` by file name, and download those that are not cached."""
    pooch = import_extra("pooch", "datasets")
    cache_root = Path(cache_dir or os.environ.get("SCMINGLE_CACHE") or pooch.os_cache("scmingle")).expanduser()
    dataset_directory = cache_root / dataset
    source = SOURCES[dataset]
    urls = {file_name: BASE_URL + source.directory + file_name for file_name in source.checksums}
    paths = {}
    try:
        for file_name, checksum in source.checksums.items():
            paths[file_name] = Path(pooch.retrieve(urls[file_name], checksum, fname=file_name, path=dataset_directory))
    except OSError as error:
        missing_urls = "".join(f"\n  {url}" for file_name, url in urls.items() if file_name not in paths)
        raise OSError(
            f"Could not download {dataset} ({type(error).__name__}). Download these files manually to "
            f"{dataset_directory}, or set another cache directory with cache_dir or SCMINGLE_CACHE:{missing_urls}"
        ) from error
    return paths
