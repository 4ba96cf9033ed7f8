# Time R expressions. Each is given up after `patience` seconds, and then has no time.
# Usage: Rscript expressions.R REQUEST.json RESULTS.json
suppressMessages({library(lavaan); library(semTools); library(psych); library(jsonlite)})

paths <- commandArgs(trailingOnly = TRUE)
request <- read_json(paths[1], simplifyVector = TRUE)
for (name in names(request$texts)) assign(name, request$texts[[name]])
for (name in names(request$frames)) assign(name, read.csv(request$frames[[name]]))
options(mc.cores = 1)
pdf(NULL)
eval(parse(text = request$setup))

seconds <- function(code) {
  code <- parse(text = code)
  times <- c()
  while (length(times) < 20 && sum(times) < 0.5) {
    setTimeLimit(cpu = request$patience, transient = TRUE)
    on.exit(setTimeLimit())
    times <- c(times, sum(system.time(suppressWarnings(eval(code, globalenv())), FALSE)[1:2]))
  }
  if (length(times) > 1) mean(times[-1]) else times
}

results <- lapply(request$expressions, function(code) tryCatch(seconds(code), error = conditionMessage))
write_json(results, paths[2], digits = 10, auto_unbox = TRUE)
