# Figures from lavaan, semTools, psych and GPArotation, for tests/exploratory/record.py.
suppressMessages({library(psych); library(lavaan); library(semTools)})
paths <- commandArgs(TRUE)
set.seed(1)
plain <- function(x) unname(unclass(as.matrix(x)))
with_data <- function(f, case, data, ...) do.call(f, c(list(data = data, ...), case$options))

by_lavaan <- function(case, data) {
  fit <- with_data(efa, case, data, nfactors = case$n_factors, output = "lavaan")
  rows <- standardizedSolution(fit)
  measures <- c("chisq", "df", "cfi", "tli", "rmsea", "srmr", "chisq.scaled", "cfi.scaled")
  all <- fitMeasures(fit)
  list(loadings = plain(lavInspect(fit, "std")$lambda), phi = plain(lavInspect(fit, "std")$psi),
       se = matrix(rows$se[rows$op == "=~"], ncol(data)),
       measures = as.list(all[intersect(measures, names(all))]))
}

by_psych <- function(case, data) {
  fit <- do.call(fa, c(list(data, case$n_factors, min.err = 1e-12, max.iter = 5000), case$options))
  list(loadings = plain(fit$loadings), phi = plain(fit$Phi),
       kmo = unname(c(KMO(data)$MSA, KMO(data)$MSAi)),
       bartlett = cortest.bartlett(cor(data), nrow(data))$chisq)
}

scores <- function(case, data) {
  fit <- with_data(case$`function`, case, data, model = case$model)
  first <- function(x) if (is.list(x)) x[[1]] else x
  sapply(case$methods, function(method) {
    x <- lavPredict(fit, method = method, se = "standard")
    list(scores = plain(head(first(x), 8)), se = plain(head(attr(x, "se")[[1]], 8)))
  }, simplify = FALSE)
}

coefficients <- function(case, data) {
  fit <- with_data(cfa, case, data, model = case$model)
  higher <- as.character(unlist(case$higher))
  answer <- list(alpha = compRelSEM(fit, tau.eq = TRUE), ave = AVE(fit, obs.var = FALSE),
                 omega = compRelSEM(fit, obs.var = FALSE, higher = higher),
                 omega_observed = compRelSEM(fit, higher = higher))
  answer <- lapply(answer, as.list)
  if (isTRUE(case$htmt)) {
    answer$htmt <- lapply(c(TRUE, FALSE), function(x) plain(htmt(case$model, data, htmt2 = x)))
  }
  answer
}

answers <- lapply(jsonlite::fromJSON(paths[1], simplifyMatrix = FALSE), function(case) {
  tryCatch(suppressWarnings(get(case$kind)(case, read.csv(case$path))), error = conditionMessage)
})
jsonlite::write_json(answers, paths[2], auto_unbox = TRUE, digits = I(7), na = "null")
