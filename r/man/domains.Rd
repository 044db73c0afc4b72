\name{domains}
\alias{domains}
\alias{absolute_distance}
\alias{atom_domain}
\alias{bitvector_domain}
\alias{change_one_distance}
\alias{discrete_distance}
\alias{l01inf_distance}
\alias{l02inf_distance}
\alias{l1_distance}
\alias{l2_distance}
\alias{linf_distance}
\alias{map_domain}
\alias{max_divergence}
\alias{option_domain}
\alias{symmetric_distance}
\alias{vector_domain}
\alias{zero_concentrated_divergence}
\alias{approximate}
\alias{enable_features}
\alias{i32}
\alias{i64}
\alias{u32}
\alias{u64}
\alias{usize}
\alias{f32}
\alias{f64}
\alias{bool}
\alias{String}
\title{Domains, Metrics and Measures}
\description{
A domain is a set of values, a metric is a distance between them, and a measure is a kind of
privacy loss. \code{c(domain, metric)} is a space, from which a chain of \link{transformations}
and \link{measurements} starts. The names are those of OpenDP's R package. \code{enable_features}
does nothing, since every feature is on.
}
\usage{
absolute_distance(.T = NULL)
atom_domain(bounds = NULL, nan = NULL, .T = NULL)
bitvector_domain(max_weight = NULL)
change_one_distance()
discrete_distance()
l01inf_distance(metric = NULL)
l02inf_distance(metric = NULL)
l1_distance(.T = NULL)
l2_distance(.T = NULL)
linf_distance(.T = NULL, monotonic = FALSE)
map_domain(key_domain, value_domain)
max_divergence()
option_domain(element_domain)
symmetric_distance()
vector_domain(atom_domain, size = NULL)
zero_concentrated_divergence()
approximate(measure)
enable_features(...)
i32
i64
u32
u64
usize
f32
f64
bool
String
}
\arguments{
  \item{bounds}{The least and the greatest value.}
  \item{nan}{Whether a float may be \code{NaN}. \code{NA} counts as that, outside an
    \code{option_domain}.}
  \item{.T}{A type, such as \code{i32}, \code{f64}, \code{String} or \code{bool}.}
  \item{element_domain, atom_domain, key_domain, value_domain}{The domain of the parts.}
  \item{size}{A length that is public.}
  \item{max_weight}{The most bits that are set.}
  \item{monotonic}{Whether all gaps have one sign.}
  \item{metric}{The metric between the values of a map.}
  \item{measure}{A measure that is to gain a delta.}
  \item{\dots}{Ignored.}
}
\details{
All integers are computed in 64 bits, and whole doubles may stand for them. They come back as
doubles, or as \code{integer64} where the chain or its data has the type \code{i64} or
\code{u64}. A map is a named vector, and a bit vector is raw or logical.
}
\value{
A domain, a metric or a measure. \code{domain(member = x)} says whether a domain holds \code{x}.
}
\examples{
vector_domain(atom_domain(bounds = c(0, 1)))(member = c(0.5, 2))
}
