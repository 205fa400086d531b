# What an R user does, checked against lm, glm and mgcv. test_reticulate.py runs it.
source(reticulate::import("plmx.r")$SCRIPT)

check <- function(name, code) {
  outcome <- tryCatch({ code; "ok" }, error = conditionMessage, warning = conditionMessage)
  cat(name, ": ", gsub("\n", " ", outcome), "\n", sep = "")
}
# The default tolerance of 1.5e-8 suits two exact solutions.
same <- function(ours, peer, ...) stopifnot(all.equal(unname(ours), unname(peer), ...))
says <- function(code, text) {
  stopifnot(grepl(text, tryCatch(code, condition = conditionMessage), fixed = TRUE))
}
ols <- function(formula, data, ...) plmx_fit(formula, data, "incremental_ols", ...)

set.seed(1)
n <- 400
d <- data.frame(x = rnorm(n), z = runif(n), count = rpois(n, 4), flag = runif(n) < 0.5,
                g = factor(sample(c("mid", "low", "high"), n, TRUE), c("mid", "low", "high")),
                code = factor(sample(3, n, TRUE)), day = as.Date("2020-01-01") + sample(900, n))
d$y <- d$x + sin(6 * d$z) + d$count + d$flag + as.integer(d$g) + rnorm(n)

check("missing", {
  gaps <- d
  for (j in seq_along(gaps)) gaps[j, j] <- NA
  formula <- y ~ x + count + flag + g
  fit <- ols(formula, gaps)
  peer <- lm(formula, gaps)
  stopifnot(nobs(fit) == n - 5, df.residual(fit) == df.residual(peer))
  same(coef(fit), coef(peer))
  same(vcov(fit), vcov(peer))
  stopifnot(all.equal(fitted(fit), predict(peer, gaps)))
  same(na.omit(residuals(fit))[1:9], residuals(peer)[1:9])
  for (row in 1:8) same(predict(fit, gaps[row, ]), predict(peer, gaps[row, ]))
})

check("one row", {
  formula <- y ~ count + flag + g + code + day
  fit <- ols(formula, d)
  new <- data.frame(count = 2L, flag = TRUE, g = "high", code = "2", day = as.Date("2021-01-01"))
  stopifnot(all.equal(predict(fit, new, interval = "prediction"),
                      predict(lm(formula, d), new, interval = "prediction")))
  stopifnot(is.na(predict(fit, transform(new, g = NA))), !length(predict(fit, d[0, ])))
})

check("long formula", {
  wide <- as.data.frame(matrix(rnorm(n * 120), n))
  names(wide) <- paste("a rather long name", 1:120)
  formula <- reformulate(sprintf("`%s`", names(wide)[-1]), as.name(names(wide)[1]))
  stopifnot(length(deparse(formula, width.cutoff = 500)) > 3)
  same(coef(ols(formula, wide)), coef(lm(formula, wide)))
})

check("quoted text", {
  odd <- setNames(d[c("y", "x", "z", "count")], c("weekly wage", "a\\b", "工资", "stop(\"x\")"))
  odd$pipe <- rep(c("5\" \\ wide", "it's", "NA", ""), n / 4)
  formula <- `weekly wage` ~ `a\\b` + `工资` + `stop("x")` + I(pipe == "5\" \\ wide") +
    I(pipe == "it's") + I(pipe == "")
  same(coef(ols(formula, odd)), coef(lm(formula, odd)))
})

check("estimators", {
  for (estimator in c("gam", "online_plm", "modal_plm", "bayesian_plm", "subsampled_gam")) {
    fit <- if (estimator == "subsampled_gam") {
      plmx_fit(y ~ x + count + s(z), d, estimator, n_rows = 300, random_state = 5)
    } else plmx_fit(y ~ x + count + s(z), d, estimator, n_threads = 1)
    stopifnot(abs(coef(fit)[["x"]] - 1) < 4 * sqrt(vcov(fit)["x", "x"]),
              predict(fit, d[1, ], se.fit = TRUE)$se.fit > 0,
              any(grepl("s(z)", capture.output(fit), fixed = TRUE)))
  }
})

check("mgcv", {
  formula <- count ~ g + s(z, bs = "cc", k = 6) + s(x, bs = "cr")
  fit <- plmx_fit(formula, d, family = poisson, knots = list(z = seq(0, 1, 0.2)), sp = c(5, 5))
  peer <- mgcv::gam(formula, poisson, d, knots = list(z = seq(0, 1, 0.2)), sp = c(5, 5))
  # Both iterate to about 1e-7.
  same(predict(fit, d), c(predict(peer, d)), tolerance = 1e-5)
  same(fitted(fit), fitted(peer), tolerance = 1e-5)
})

check("arguments", {
  same(coef(ols(y ~ x, d, weights = d$count)), coef(lm(y ~ x, d, weights = count)))
  same(coef(ols("y ~ x", split(d, d$g), weights = "z")), coef(lm(y ~ x, d, weights = z)))
  kernel <- function(...) coef(plmx_fit(y ~ count | x + z, d, "online_plm", ...))
  same(kernel(bandwidth = c(z = 0.2, x = 0.8)), kernel(bandwidth = c(0.8, 0.2)))
  same(coef(plmx_fit(y ~ s(z), d, sp = NA)), coef(plmx_fit(y ~ s(z), d)))
})

check("python model", {
  fit <- ols(y ~ x, d)
  stopifnot(is.data.frame(fit$model$coef_table()))
  fit$model$save(path <- tempfile())
  same(predict(as_plmx(reticulate::import("plmx")$load(path)), d), predict(fit, d))
  restored <- unserialize(serialize(fit, NULL))
  same(coef(restored), coef(fit))
  stopifnot(inherits(try(predict(restored), silent = TRUE), "try-error"))
})

check("conditions", {
  says(ols(y ~ cuont, d), "Did you mean 'count'?")
  says(plmx_fit(y ~ x, d, famly = "poisson"), "Did you mean 'family'?")
  says(plmx_fit(y ~ x, d, "gam", "poisson"), "must be named")
  says(plmx_fit(y ~ x, 1:3), "data frame")
  says(plmx_fit(y ~ stop("run"), d), "no function 'stop'")
  says(plmx_fit(count ~ s(z), d, family = "poisson", max_iter = 1), "did not converge")
})

check("manual", {
  page <- paste(readLines("docs/r.md"), collapse = "\n")
  code <- regmatches(page, gregexpr("(?s)(?<=```r\n).*?(?=```)", page, perl = TRUE))[[1]]
  eval(parse(text = code))
  stopifnot(inherits(fit, "plmx"), nobs(fit) == 116)
})
