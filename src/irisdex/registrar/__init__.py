"""A gallery at work for many callers at once, with an audit log and cases to review.

The HTTP service and the MOSIP adapter are both built on this. It needs no extra.
"""

from irisdex.gallery.ledger import Act
from irisdex.registrar.audit import Event
from irisdex.registrar.cases import Case
from irisdex.registrar.enrolling import Admission, Application
from irisdex.registrar.reading import Reading, TooManyEyesError, Upload
from irisdex.registrar.registrar import NotEnrolledError, Registrar
from irisdex.registrar.searching import Search

__all__ = [
    "Act",
    "Admission",
    "Application",
    "Case",
    "Event",
    "NotEnrolledError",
    "Reading",
    "Registrar",
    "Search",
    "TooManyEyesError",
    "Upload",
]
