\name{expressions}
\alias{expressions}
\title{The R Expressions That Are Translated}
\description{
R never runs an expression on private rows. A part that names no column is evaluated once, as a
constant, and may call any function. The rest is translated by the names of its functions, and
refused if one is not listed here. \code{.data}, \code{.env}, \code{!!} and embracing work as in
dplyr.

A constant gets no noise, so one that names a data frame with all the private table's columns is
refused, and so is such a limit or joined table. If that data frame is public, write it with \code{!!}.
}
\details{
\describe{
  \item{Arithmetic}{\code{+}, \code{-}, \code{*}, \code{\%/\%}, \code{\%\%}, \code{/}, \code{^},
    \code{abs}, \code{sign}, \code{round}, \code{floor}, \code{ceiling}, \code{trunc},
    \code{sqrt}, \code{exp}, \code{log}, \code{log2}, \code{log10}, \code{log1p}, \code{pmin}, \code{pmax}}
  \item{Conditions}{\code{==}, \code{!=}, \code{<}, \code{<=}, \code{>}, \code{>=}, \code{&}, \code{|}, \code{!}, \code{xor},
    \code{\%in\%}, \code{between}, \code{is.na}, \code{is.nan}, \code{is.finite},
    \code{is.infinite}, \code{if_any}, \code{if_all}}
  \item{Choices}{\code{coalesce}, \code{replace_na}, \code{na_if}, \code{ifelse}, \code{if_else},
    \code{case_when}}
  \item{Factors}{\code{cut}, \code{factor}, \code{as.factor}}
  \item{Conversions}{\code{as.numeric}, \code{as.double}, \code{as.integer}, \code{as.logical},
    \code{as.character}, \code{as.Date}}
  \item{Text}{\code{paste}, \code{paste0}, \code{toupper}, \code{tolower}, \code{trimws}, \code{nchar},
    \code{substr}, \code{startsWith}, \code{endsWith}, \code{grepl}, \code{sub},
    \code{gsub}}
  \item{Times}{\code{year}, \code{quarter}, \code{month}, \code{day}, \code{yday}, \code{wday}, \code{hour},
    \code{minute}, \code{format}, \code{difftime}}
}

The listed breaks of \code{cut} and the listed levels of \code{factor} are public, so grouping by
them needs no other keys. Breaks, levels, patterns, formats and positions must be constants.

Results are R's, for \code{NA} too, with these exceptions. On a private row, division by zero and
a logarithm or root outside its domain give \code{NA}, and nothing warns. Text is compared by
code point. Patterns have no look-around or back-references, their named classes such as
\code{[:alpha:]} are ASCII only, and the first alternative that matches wins. A date has no
fraction of a day, and a remainder by \code{Inf} is \code{NA}. \code{ifelse} keeps factors and
dates, as \code{if_else} does. Doubles and date-times are not converted to text, so use
\code{as.integer} or \code{format} first. A difference of date-times needs its \code{units},
since R would choose them by its values.
}
