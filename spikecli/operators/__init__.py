"""How K·C is computed: one file or folder for each back end, and `choice`, which picks them."""

from spikecli.operators.base import Offer, Operator, Request
from spikecli.operators.choice import matrix_of, offer_for, operator_for, product_of

__all__ = ["Offer", "Operator", "Request", "matrix_of", "offer_for", "operator_for", "product_of"]
