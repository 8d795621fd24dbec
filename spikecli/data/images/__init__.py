"""Sets of labelled images: folders of pictures, arrays on disk, and scikit-learn's digits."""

from spikecli.data.images.formats import image_files
from spikecli.data.images.previews import thumbnails
from spikecli.data.images.sources import Digits, Images

__all__ = ["Digits", "Images", "image_files", "thumbnails"]
