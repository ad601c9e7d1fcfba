#!/usr/bin/env Rscript
# Counts events by type. It speaks the protocol itself, and needs only jsonlite.
#
#   headwater consume events --name count-r --once -- Rscript count.R

input <- file("stdin", open = "r")

receive <- function() {
  line <- readLines(input, n = 1)
  if (length(line) == 0) NULL else jsonlite::fromJSON(line)
}

send <- function(...) {
  cat("\n", jsonlite::toJSON(list(...), auto_unbox = TRUE), "\n", sep = "")
  flush(stdout())
}

# Saves that every record so far is done with.
checkpoint <- function() {
  send(action = "checkpoint")
  error <- receive()$error
  if (!is.null(error)) stop("the checkpoint failed: ", error)
}

type_of <- function(data) {
  event <- jsonlite::parse_json(rawToChar(jsonlite::base64_dec(data)))
  if (is.null(event[["type"]])) "unknown" else event[["type"]]
}

while (!is.null(request <- receive())) {
  if (request$action == "processRecords") {
    counts <- table(vapply(request$records$data, type_of, character(1)))
    message(paste0(names(counts), ": ", counts, collapse = "\n"))
  }
  if (request$action %in% c("processRecords", "shardEnded")) checkpoint()
  send(action = "status", responseFor = request$action)
}
