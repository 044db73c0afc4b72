"""What the estimators take from scikit-learn, which is optional."""

from reticent.base.errors import InvalidInputError

try:
    from sklearn.base import (
        BaseEstimator,
        ClassifierMixin,
        ClassNamePrefixFeaturesOutMixin,
        RegressorMixin,
        TransformerMixin,
    )
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise InvalidInputError(
        "Private models need scikit-learn 1.6 or later.\n"
        'In a clone of Reticent, run: pip install ".[sklearn]"'
    ) from error

__all__ = [
    "BaseEstimator",
    "ClassNamePrefixFeaturesOutMixin",
    "ClassifierMixin",
    "RegressorMixin",
    "TransformerMixin",
    "check_is_fitted",
    "validate_data",
]
