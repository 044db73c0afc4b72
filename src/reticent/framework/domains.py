"""Domains: the sets of values that a step may be given."""

import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

from reticent.core.errors import InvalidInputError
from reticent.core.exact import listed, positive_int

_SPELLINGS: dict[object, type] = {
    **dict.fromkeys((int, "int", "i32", "i64", "u32", "u64", "usize"), int),
    **dict.fromkeys((float, "float", "f32", "f64"), float),
    **dict.fromkeys((str, "str", "String"), str),
    **dict.fromkeys((bool, "bool"), bool),
}
_ARRAY_KINDS = {int: "iu", float: "fiu", bool: "b", str: "U"}
INT_RANGE = (-(2**63), 2**63 - 1)


class Domain(ABC):
    @abstractmethod
    def member(self, value: Any) -> bool:
        """Whether the value is in the domain."""

    def _holds(self, other: "Domain") -> bool:
        """Whether every member of `other` is known to be a member of this one."""
        return self == other


@dataclass(frozen=True, repr=False)
class AtomDomain(Domain):
    """Integers have 64 bits. A float domain takes the integers that a float holds exactly too."""

    T: type
    bounds: tuple[Any, Any] | None = None
    nan: bool = False

    def member(self, value: Any) -> bool:
        if self.T in (str, bool):
            return type(value) in ((str, np.str_) if self.T is str else (bool, np.bool_))
        if isinstance(value, int | np.integer) and not isinstance(value, bool | np.timedelta64):
            least, most = INT_RANGE if self.T is int else (-(2**53), 2**53)
            if not least <= int(value) <= most:
                return False
        elif self.T is int or not isinstance(value, float | np.float32 | np.float16):
            return False
        value = self.T(value)
        if math.isnan(value):
            return self.nan
        return self.bounds is None or bool(self.bounds[0] <= value <= self.bounds[1])

    def _members(self, values: NDArray[Any]) -> bool:
        if values.dtype.kind not in _ARRAY_KINDS[self.T] or values.dtype.itemsize > 8:
            return False
        if self.T in (str, bool) or not values.size:
            return True
        ends = [np.fmin.reduce(values), np.fmax.reduce(values), values.min()]
        return all(map(self.member, ends))

    def _holds(self, other: Domain) -> bool:
        if not isinstance(other, AtomDomain) or other.T is not self.T or other.nan > self.nan:
            return False
        if self.bounds is None or other.bounds is None:
            return self.bounds is None
        return bool(self.bounds[0] <= other.bounds[0] and other.bounds[1] <= self.bounds[1])

    def __repr__(self) -> str:
        bounds = "" if self.bounds is None else f", bounds={self.bounds}"
        nan = f", nan={self.nan}" if self.T is float else ""
        return f"atom_domain(T={self.T.__name__}{bounds}{nan})"


@dataclass(frozen=True, repr=False)
class OptionDomain(Domain):
    element_domain: Domain

    def member(self, value: Any) -> bool:
        return value is None or self.element_domain.member(value)

    def _holds(self, other: Domain) -> bool:
        inner = other.element_domain if isinstance(other, OptionDomain) else other
        return self.element_domain._holds(inner)

    def __repr__(self) -> str:
        return f"option_domain({self.element_domain})"


@dataclass(frozen=True, repr=False)
class VectorDomain(Domain):
    """Lists, tuples and NumPy arrays."""

    element_domain: Domain
    size: int | None = None

    def member(self, value: Any) -> bool:
        if not is_vector(value) or self.size not in (None, len(value)):
            return False
        element = self.element_domain
        if isinstance(element, AtomDomain) and element.T in (int, float):
            if isinstance(value, np.ndarray) and value.dtype != object:
                return value.ndim == 1 and element._members(value)
            if element.T is float and set(map(type, value)) == {float}:
                return element._members(np.array(value, dtype=np.float64))
        return all(map(element.member, value))

    def _holds(self, other: Domain) -> bool:
        return (
            isinstance(other, VectorDomain)
            and self.size in (None, other.size)
            and self.element_domain._holds(other.element_domain)
        )

    def __repr__(self) -> str:
        size = "" if self.size is None else f", size={self.size}"
        return f"vector_domain({self.element_domain}{size})"


@dataclass(frozen=True, repr=False)
class MapDomain(Domain):
    key_domain: Domain
    value_domain: Domain

    def member(self, value: Any) -> bool:
        return isinstance(value, Mapping) and all(
            self.key_domain.member(key) and self.value_domain.member(item)
            for key, item in value.items()
        )

    def _holds(self, other: Domain) -> bool:
        return (
            isinstance(other, MapDomain)
            and self.key_domain._holds(other.key_domain)
            and self.value_domain._holds(other.value_domain)
        )

    def __repr__(self) -> str:
        return f"map_domain({self.key_domain}, {self.value_domain})"


@dataclass(frozen=True, repr=False)
class BitVectorDomain(Domain):
    """Packed bits, or vectors of booleans or of 0 and 1. Their length is public."""

    max_weight: int | None = None

    def member(self, value: Any) -> bool:
        if not is_packed(value) and not (is_vector(value) and all(map(_is_bit, value))):
            return False
        return self.max_weight is None or int(to_bits(value).sum()) <= self.max_weight

    def __repr__(self) -> str:
        return f"bitvector_domain(max_weight={self.max_weight})"


@dataclass(frozen=True, repr=False)
class UserDomain(Domain):
    identifier: str
    test: Callable[[Any], bool] = field(compare=False)
    descriptor: Any = None

    def member(self, value: Any) -> bool:
        return bool(self.test(value))

    def __repr__(self) -> str:
        return f"user_domain({self.identifier!r})"


def atom_domain(
    bounds: tuple[Any, Any] | None = None, nan: bool | None = None, T: object = None
) -> AtomDomain:
    """The domain of single values of type `T`, which is int, float, str or bool.

    `bounds` is the (lower, upper) pair that numbers lie within, and gives the type if `T` is left
    out. `nan` says whether a float may be NaN, as by default it may unless it has bounds.
    """
    ends = listed(bounds)
    if T is None and ends:
        T = int if all(isinstance(end, numbers.Integral) for end in ends) else float
    kind = read_type(T)
    if nan and kind is not float:
        raise InvalidInputError(f"Only a float can be NaN, not a {kind.__name__}.\nLeave out nan=.")
    if bounds is None:
        return AtomDomain(kind, None, kind is float and nan is not False)
    valid = kind in (int, float) and len(ends) == 2 and all(map(AtomDomain(kind).member, ends))
    if not valid or not -math.inf < ends[0] <= ends[1] < math.inf:
        raise InvalidInputError(
            f"Bounds must be two finite values of type {kind.__name__}, in order, not {bounds!r}.\n"
            "Pass a pair of numbers such as (0, 100), or (0.0, 100.0) for floats."
        )
    return AtomDomain(kind, (kind(ends[0]), kind(ends[1])), bool(nan))


def option_domain(element_domain: Domain) -> OptionDomain:
    """The domain that holds None and the members of `element_domain`."""
    return OptionDomain(read_domain(element_domain))


def vector_domain(atom_domain: Domain, size: int | None = None) -> VectorDomain:
    """The domain of lists or arrays whose items are members of `atom_domain`.

    Giving a `size` fixes their length, and so makes it public.
    """
    return VectorDomain(
        read_domain(atom_domain), None if size is None else positive_int(size, "size")
    )


def map_domain(key_domain: Domain, value_domain: Domain) -> MapDomain:
    """The domain of dicts with keys in `key_domain` and values in `value_domain`."""
    return MapDomain(read_domain(key_domain), read_domain(value_domain))


def bitvector_domain(max_weight: int | None = None) -> BitVectorDomain:
    """The domain of bit vectors that have at most `max_weight` bits set.

    Bytes and NumPy arrays of `uint8` hold eight bits an item, as `np.packbits` gives them. Any
    other list or array holds one bit an item, as booleans or as 0 and 1. The length is public.
    """
    return BitVectorDomain(None if max_weight is None else positive_int(max_weight, "max_weight"))


def user_domain(
    identifier: str, member: Callable[[Any], bool], descriptor: Any = None
) -> UserDomain:
    """A domain of your own, of the values for which the function `member` is true.

    Two such domains are taken to be equal if they have the same `identifier` and `descriptor`.
    """
    if not callable(member):
        raise InvalidInputError("member must be a function that tests a value.")
    return UserDomain(str(identifier), member, descriptor)


def domain_of(T: object, infer: bool = False) -> Domain:
    """The domain of a Python type, such as `float`, `list[int | None]` or `dict[str, int]`.

    With `infer`, `T` is an example value instead. Pass a public one, never the private data.
    """
    if infer and isinstance(T, Mapping) and T:
        return map_domain(*(domain_of(each, infer) for each in next(iter(T.items()))))
    if infer and (items := python_values(T) if is_vector(T) else None):
        return vector_domain(domain_of(items[0], infer))
    origin, parts = get_origin(T), [each for each in get_args(T) if each is not NoneType]
    if origin is list and len(parts) == 1:
        return vector_domain(domain_of(parts[0]))
    if origin is dict and len(parts) == 2:
        return map_domain(*map(domain_of, parts))
    if origin in (Union, UnionType) and len(parts) == 1:
        return option_domain(domain_of(parts[0]))
    return T if isinstance(T, Domain) else atom_domain(T=type(T) if infer else T)


def read_type(T: object) -> type:
    if not isinstance(T, type | str) or T not in _SPELLINGS:
        raise InvalidInputError(
            f"A type must be int, float, str or bool, not {T!r}.\nPass one as T=."
        )
    return _SPELLINGS[T]


def read_domain(domain: object) -> Domain:
    if not isinstance(domain, Domain):
        raise InvalidInputError(
            f"Expected a domain, not a {type(domain).__name__}.\n"
            "Make one such as dp.vector_domain(dp.atom_domain(T=float))."
        )
    return domain


def is_vector(value: object) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def number_type(domain: Domain | None) -> type | None:
    """`int` or `float` for a domain of single numbers, and else None."""
    return domain.T if isinstance(domain, AtomDomain) and domain.T in (int, float) else None


def python_values(values: object) -> list[Any]:
    """The items of a user's list, with NumPy's scalars as Python's."""
    return [value.item() if isinstance(value, np.generic) else value for value in listed(values)]


def like(given: object, result: Sequence[Any] | NDArray[Any]) -> Any:
    """An array where an array was given, and else a list."""
    if isinstance(given, np.ndarray):
        return np.asarray(result)
    return result.tolist() if isinstance(result, np.ndarray) else list(result)


def is_packed(value: object) -> bool:
    """Whether each item holds eight bits. The type alone decides, since the values are private."""
    if isinstance(value, np.ndarray):
        return value.dtype == np.uint8 and value.ndim == 1
    return isinstance(value, bytes | bytearray)


def to_bits(value: Any, order: Literal["big", "little"] = "big") -> NDArray[np.bool_]:
    bits = value
    if is_packed(value):
        bits = np.unpackbits(np.frombuffer(bytes(value), np.uint8), bitorder=order)
    return np.asarray(bits, dtype=np.bool_)


def _is_bit(value: object) -> bool:
    return isinstance(value, numbers.Integral | np.bool_) and value in (0, 1)
