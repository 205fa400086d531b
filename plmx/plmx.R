# plmx models as R objects. R users source this file and call plmx_fit, which needs reticulate.
# plmx.r.to_r and plmx's reading of rpy2 data frames load it too. See docs/r.md.

# Fit an estimator, named as in plmx.registry, to a data frame or a list of data frames.
plmx_fit <- function(formula, data, estimator = "gam", ...) {
  frames <- if (is.data.frame(data)) list(data) else unname(data)
  if (!is.list(frames) || !length(frames) || !all(vapply(frames, is.data.frame, NA)))
    stop("data must be a data frame or a list of data frames", call. = FALSE)
  model <- .plmx_value(reticulate::import("plmx.r")$fit(
    estimator, .plmx_formula(formula), lapply(frames, .plmx_frame), .plmx_arguments(list(...))))
  fit <- as_plmx(model)
  if (is.data.frame(data)) fit$data <- data
  fit
}

# A fitted Python model, which reticulate holds, as an R object.
as_plmx <- function(model) {
  fit <- .plmx_object(.plmx_value(reticulate::import("plmx.r")$describe(model)))
  fit$model <- model
  fit
}

predict.plmx <- function(object, newdata = object$data, type = c("link", "response"),
                         se.fit = FALSE, interval = c("none", "confidence", "prediction"),
                         level = 0.95, unseen = "raise", ...) {
  chkDots(...)
  type <- match.arg(type)
  interval <- match.arg(interval)
  lines <- .plmx_by_row(object, "predict", newdata, list(
    scale = type, se = as.logical(se.fit), interval = interval, level = level, unseen = unseen))
  fit <- if (interval == "none") lines$fit else do.call(cbind, lines[c("fit", "lwr", "upr")])
  if (se.fit) list(fit = fit, se.fit = lines$se, df = object$df.residual) else fit
}

fitted.plmx <- function(object, ...) predict.plmx(object, type = "response", ...)

residuals.plmx <- function(object, newdata = object$data, type = "response", ...) {
  chkDots(...)
  .plmx_by_row(object, "residuals", newdata, list(kind = type))$residuals
}

confint.plmx <- function(object, parm = TRUE, level = 0.95, ...) {
  bounds <- .plmx_ask(object, "confint", list(level = level))
  percent <- paste(format(50 + c(-50, 50) * level, trim = TRUE, digits = 4), "%")
  bounds <- matrix(c(bounds$lower, bounds$upper), ncol = 2,
                   dimnames = list(names(object$coefficients), percent))
  bounds[parm, , drop = FALSE]
}

vcov.plmx <- function(object, ...) object$vcov

nobs.plmx <- function(object, ...) object$nobs

summary.plmx <- function(object, ...) object

print.plmx <- function(x, ...) {
  writeLines(x$summary)
  invisible(x)
}

# Under rpy2 this file is not on the search path. stats' defaults serve coef and df.residual.
invisible(lapply(
  c("predict", "fitted", "residuals", "confint", "vcov", "nobs", "summary", "print"),
  function(generic) {
    registerS3method(generic, "plmx", get(paste0(generic, ".plmx")), asNamespace("stats"))
  }))

.plmx_object <- function(parts) {
  names <- as.character(parts$names)
  structure(class = "plmx", list(
    coefficients = stats::setNames(.plmx_numbers(parts$estimate), names),
    vcov = matrix(.plmx_numbers(parts$vcov), length(names), dimnames = list(names, names)),
    nobs = parts$nobs, df.residual = parts$df, converged = parts$converged,
    summary = parts$summary, ask = parts$ask))
}

# Under rpy2, a Python function that is held under `key` until R has no more use for it.
.plmx_held <- function(call, key) {
  reg.finalizer(environment(), function(own) own$call(own$key))
  function(...) call(key, ...)
}

.plmx_numbers <- function(x) replace(as.double(x), is.na(x), NA)

.plmx_ask <- function(object, question, arguments) {
  lapply(.plmx_value(object$ask(question, arguments)), .plmx_numbers)
}

.plmx_by_row <- function(object, question, newdata, arguments) {
  if (is.null(newdata)) stop("this model holds no rows, so give newdata", call. = FALSE)
  if (!is.data.frame(newdata)) newdata <- as.data.frame(newdata, check.names = FALSE)
  lines <- .plmx_ask(object, question, c(list(frame = .plmx_frame(newdata)), arguments))
  lapply(lines, stats::setNames, row.names(newdata))
}

# Python's warnings and errors come back as values, to be signalled here.
.plmx_value <- function(answer) {
  if (is.null(answer)) stop("the Python model is gone, as it is after saveRDS", call. = FALSE)
  for (text in answer$warnings) warning(text, call. = FALSE, domain = NA)
  if (!is.null(answer$error)) stop(errorCondition(answer$error, class = "plmx_error"))
  answer$value
}

.plmx_formula <- function(formula) {
  if (!inherits(formula, "formula")) return(formula)
  text <- paste(deparse(formula, width.cutoff = 500), collapse = " ")
  # deparse writes escapes within quotes, and plmx's formulas have none.
  quoted <- gregexpr("([`\"])(\\\\.|.)*?\\1", text, perl = TRUE)
  regmatches(text, quoted) <- lapply(regmatches(text, quoted), vapply, function(token) {
    inner <- scan(text = token, what = "", quote = substr(token, 1, 1), allowEscapes = TRUE,
                  na.strings = character(), blank.lines.skip = FALSE, quiet = TRUE)
    mark <- if (startsWith(token, "`")) "`" else if (grepl("\"", inner)) "'" else "\""
    paste0(mark, inner, mark)
  }, "")
  text
}

.plmx_arguments <- function(arguments) {
  if (sum(nzchar(names(arguments))) < length(arguments))
    stop("the estimator's arguments must be named", call. = FALSE)
  family <- arguments[["family"]]
  if (is.function(family)) family <- family()
  if (inherits(family, "family"))
    arguments[c("family", "link")] <- list(tolower(family$family), family$link)
  # reticulate would drop a vector's names, and read an NA that is not a double as a value.
  rapply(arguments, how = "replace", function(x) {
    if (is.logical(x) && anyNA(x) || is.integer(x)) storage.mode(x) <- "double"
    if (inherits(x, c("Date", "POSIXct"))) x <- as.double(as.POSIXct(x))
    if (is.null(names(x))) x else as.list(x)
  })
}

# Columns cross as arrays of doubles and text as bytes, which neither bridge alters.
.plmx_frame <- function(data) {
  data <- as.data.frame(data)
  list(names = .plmx_bytes(names(data)), n_rows = nrow(data),
       columns = lapply(unname(as.list(data)), .plmx_column))
}

.plmx_column <- function(x) {
  coded <- function(kind, values, labels = character()) {
    list(kind = kind, values = as.array(as.double(unclass(values))), labels = .plmx_bytes(labels))
  }
  if (inherits(x, c("Date", "POSIXt"))) return(coded("time", as.POSIXct(x)))
  if (!is.atomic(x) || is.complex(x) || length(x) != NROW(x)) return(coded("other", NULL))
  if (is.factor(x)) return(coded("factor", x, replace(levels(x), is.na(levels(x)), "<NA>")))
  if (is.character(x)) {
    labels <- unique(x[!is.na(x)])
    return(coded("text", match(x, labels), labels))
  }
  if (inherits(x, "difftime")) return(coded("duration", as.double(x, units = "secs")))
  coded(if (inherits(x, "integer64")) "integer64" else "number", x)
}

.plmx_bytes <- function(text) {
  as.array(as.integer(writeBin(enc2utf8(as.vector(text, "character")), raw(), useBytes = TRUE)))
}
