# A conventional JAGS model that samples the factor scores: posterior.R REQUEST.json ANSWER.json
suppressMessages(library(rjags))
files <- commandArgs(trailingOnly = TRUE)
request <- jsonlite::fromJSON(files[1])
model <- jags.model(textConnection(request$code), request$data, n.chains = 4, n.adapt = 500,
  inits = lapply(1:4, function(i) c(request$inits, .RNG.name = "base::Mersenne-Twister", .RNG.seed = i)))
update(model, 500)
draws <- coda.samples(model, request$monitor, request$draws)
seconds <- sum(proc.time()[1:2])
jsonlite::write_json(list(seconds = seconds, draws = lapply(draws, function(x) unclass(x)[, ])), files[2], digits = 6)
