# Time lavaan's and psych's ML factor analyses of the same items. See scales.py.
suppressMessages({library(lavaan); library(psych); library(GPArotation)})
paths <- commandArgs(TRUE)
data <- read.csv(jsonlite::fromJSON(paths[1])$data)
set.seed(1)

timed <- function(work, repeats, loadings) {
  fit <- work()
  seconds <- replicate(repeats, sum(system.time(work())[1:2]))
  list(seconds = median(seconds), loadings = unname(unclass(loadings(fit))))
}

answer <- list(
  lavaan = timed(function() efa(data, nfactors = 5), 3, function(x) lavInspect(x[[1]], "std")$lambda),
  psych = timed(function() fa(data, 5, fm = "ml", rotate = "oblimin"), 21, function(x) x$loadings)
)
jsonlite::write_json(answer, paths[2], auto_unbox = TRUE, digits = NA)
