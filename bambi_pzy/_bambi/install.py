"""Everything that importing the package changes in Bambi."""

from functools import cache, wraps
from types import new_class
from typing import Any

from bambi import Model
from bambi.defaults.families import BUILTIN_FAMILIES

from bambi_pzy._bambi.family import LINKS, PZY
from bambi_pzy._bambi.model import PZYModel


@cache
def install() -> None:
    """Register the family, and have a model that is given it become a ``PZYModel``."""
    BUILTIN_FAMILIES["pzy"] = {
        "likelihood": {"name": "PZY", "params": ["mu", "sigma"], "parent": "mu"},
        "link": LINKS,
        "family": lambda *_: PZY(),
    }
    original = Model._set_family

    @wraps(original)
    def set_family(self: Model, family: Any, link: Any) -> None:
        # type(model)(...) starts from a class that already has the overrides.
        plain = vars(type(self)).get("without_overrides", type(self))
        if isinstance(family, PZY) or (isinstance(family, str) and family == "pzy"):
            original(self, family, None)
            self.__class__ = _with_overrides(plain)
            self.prepare(link)
        else:
            self.__class__ = plain
            original(self, family, link)

    Model._set_family = set_family


@cache
def _with_overrides(plain: type) -> type:
    """Put ``PZYModel`` between a user's subclass and ``Model``, where ``super()`` finds it."""
    if plain is Model:
        return PZYModel
    attributes = {"without_overrides": plain, "__module__": plain.__module__}
    return new_class(plain.__name__, (plain, PZYModel), None, lambda body: body.update(attributes))
