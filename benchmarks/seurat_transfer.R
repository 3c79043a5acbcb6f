# Seurat label transfer from RNA to gene activity. annotation_seurat.py writes the inputs to the working directory.
suppressPackageStartupMessages(library(Seurat))

load_counts <- function(name) {
  counts <- Matrix::t(Matrix::readMM(sprintf("%s.mtx", name)))
  rownames(counts) <- sprintf("gene%d", seq_len(nrow(counts)))
  colnames(counts) <- sprintf("%s%d", name, seq_len(ncol(counts)))
  CreateSeuratObject(as(counts, "CsparseMatrix"))
}
rna <- load_counts("rna")
atac <- load_counts("activity")
lsi <- as.matrix(read.csv("lsi.csv"))
rownames(lsi) <- colnames(atac)

seconds <- system.time({
  rna <- FindVariableFeatures(NormalizeData(rna, verbose = FALSE), verbose = FALSE)
  atac <- NormalizeData(atac, verbose = FALSE)
  anchors <- FindTransferAnchors(rna, atac, reduction = "cca", features = VariableFeatures(rna), verbose = FALSE)
  reduction <- CreateDimReducObject(lsi, key = "LSI_", assay = DefaultAssay(atac))
  predictions <- TransferData(anchors, readLines("labels.txt"), weight.reduction = reduction, dims = seq_len(ncol(lsi)), verbose = FALSE)
})[["elapsed"]]
writeLines(predictions$predicted.id, "predictions.txt")
cat(seconds)
