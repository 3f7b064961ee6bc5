"""Helpers shared by the matrix tests."""

import scipy.sparse as sp


def to_dense(X):
    return X.toarray() if sp.issparse(X) else X
