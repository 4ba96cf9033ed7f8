# Time R expressions. Each is stopped after `patience` seconds.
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
    timing <- system.time(suppressMessages(suppressWarnings(eval(code, globalenv()))), FALSE)
    times <- c(times, sum(timing[1:2]))
  }
  if (length(times) > 1) mean(times[-1]) else times
}

# In a process of its own, since lavaan catches the error that a time limit raises.
patiently <- function(code) {
  job <- parallel::mcparallel(tryCatch(seconds(code), error = conditionMessage), silent = TRUE)
  result <- parallel::mccollect(job, wait = FALSE, timeout = request$patience)
  if (!is.null(result)) return(result[[1]])
  tools::pskill(job$pid, tools::SIGKILL)
  suppressWarnings(parallel::mccollect(job))
  "stopped"
}

write_json(lapply(request$expressions, patiently), paths[2], digits = 10, auto_unbox = TRUE)
