"""Domains, and the workflow and activity types registered in them."""

from collections.abc import Callable
from dataclasses import dataclass, field

from luigi_swf.local.faults import Fault, over_limit, unknown
from luigi_swf.local.paging import Pager
from luigi_swf.local.quotas import Quotas
from luigi_swf.local.store import Store
from luigi_swf.local.wire import Json, pick

# The two kinds of type, named as the members that refer to them.
ACTIVITY = "activityType"
WORKFLOW = "workflowType"

# For each kind: a setting, the default that fills it, and the cause given when neither is set.
_DEFAULTS = {
    ACTIVITY: (
        ("taskList", "defaultTaskList", "TASK_LIST"),
        (
            "scheduleToStartTimeout",
            "defaultTaskScheduleToStartTimeout",
            "SCHEDULE_TO_START_TIMEOUT",
        ),
        (
            "scheduleToCloseTimeout",
            "defaultTaskScheduleToCloseTimeout",
            "SCHEDULE_TO_CLOSE_TIMEOUT",
        ),
        ("startToCloseTimeout", "defaultTaskStartToCloseTimeout", "START_TO_CLOSE_TIMEOUT"),
        ("heartbeatTimeout", "defaultTaskHeartbeatTimeout", "HEARTBEAT_TIMEOUT"),
        ("taskPriority", "defaultTaskPriority", None),
    ),
    WORKFLOW: (
        ("taskList", "defaultTaskList", "TASK_LIST"),
        (
            "executionStartToCloseTimeout",
            "defaultExecutionStartToCloseTimeout",
            "EXECUTION_START_TO_CLOSE_TIMEOUT",
        ),
        (
            "taskStartToCloseTimeout",
            "defaultTaskStartToCloseTimeout",
            "TASK_START_TO_CLOSE_TIMEOUT",
        ),
        ("childPolicy", "defaultChildPolicy", "CHILD_POLICY"),
        ("taskPriority", "defaultTaskPriority", None),
    ),
}


class Rejection(Exception):
    """Something cannot be started. `cause` is spelled as in SWF's `*Failed` events."""

    def __init__(self, cause: str) -> None:
        self.cause = cause


@dataclass
class Domain:
    """Each detail is the reply to the matching Describe call, and is replaced, never edited."""

    detail: Json
    types: dict[str, dict[tuple[str, str], Json]] = field(
        default_factory=lambda: {ACTIVITY: {}, WORKFLOW: {}}
    )

    @property
    def deprecated(self) -> bool:
        return bool(self.detail["domainInfo"]["status"] == "DEPRECATED")

    @property
    def retention_seconds(self) -> int:
        days = self.detail["configuration"]["workflowExecutionRetentionPeriodInDays"]
        return 0 if days == "NONE" else int(days) * 86_400

    def with_defaults(self, kind: str, settings: Json, registered_by: float) -> Json:
        """Complete the settings of an activity or run from the type that they name."""
        detail = self.types[kind].get(_type_key(settings[kind]))
        if detail and detail["typeInfo"]["creationDate"] > registered_by:
            detail = None
        if detail is None or detail["typeInfo"]["status"] == "DEPRECATED":
            problem = "DEPRECATED" if detail else "DOES_NOT_EXIST"
            raise Rejection(f"{kind.removesuffix('Type').upper()}_TYPE_{problem}")
        completed = dict(settings)
        for name, default, cause in _DEFAULTS[kind]:
            if name not in completed:
                if default in detail["configuration"]:
                    completed[name] = detail["configuration"][default]
                elif cause:
                    raise Rejection(f"DEFAULT_{cause}_UNDEFINED")
        return completed


def _type_key(reference: Json) -> tuple[str, str]:
    return reference["name"], reference["version"]


def describe_reference(kind: str, reference: Json) -> str:
    title = kind[0].upper() + kind[1:]
    return f"{title}=[name={reference['name']}, version={reference['version']}]"


class Registry:
    def __init__(self, store: Store, quotas: Quotas, now: Callable[[], float]) -> None:
        self._store = store
        self._quotas = quotas
        self._now = now
        self._domains: dict[str, Domain] = {}
        # Shorter keys first, so that a domain comes before its types.
        for key, detail in sorted(store.registrations(), key=lambda pair: len(pair[0])):
            if len(key) == 1:
                self._domains[key[0]] = Domain(detail)
            else:
                domain, kind, name, version = key
                self._domains[domain].types[kind][name, version] = detail

    def domain(self, name: str) -> Domain:
        if name not in self._domains:
            raise unknown(f"domain: {name}")
        return self._domains[name]

    def active_domain(self, name: str) -> Domain:
        domain = self.domain(name)
        if domain.deprecated:
            raise unknown(f"domain: {name} is deprecated")
        return domain

    def register_domain(self, request: Json) -> None:
        name = request["name"]
        if name in self._domains:
            raise Fault("DomainAlreadyExistsFault", name)
        if len(self._domains) >= self._quotas.domains:
            raise over_limit(f"there are already {self._quotas.domains} domains")
        detail = {
            "domainInfo": {
                **pick(request, "name", "description"),
                "status": "REGISTERED",
                "arn": f"arn:aws:swf:local:000000000000:/domain/{name}",
            },
            "configuration": pick(request, "workflowExecutionRetentionPeriodInDays"),
        }
        self._domains[name] = Domain(detail)
        self._store.save_registration((name,), detail)

    def describe_domain(self, request: Json) -> Json:
        return self.domain(request["name"]).detail

    def list_domains(self, request: Json) -> Json:
        infos = {(name, ""): domain.detail["domainInfo"] for name, domain in self._domains.items()}
        return self._list("ListDomains", "domainInfos", infos, request)

    def deprecate_domain(self, request: Json) -> None:
        name = request["name"]
        domain = self.domain(name)
        if domain.deprecated:
            raise Fault("DomainDeprecatedFault", name)
        self._set_domain_status(name, "DEPRECATED")
        for kind, types in domain.types.items():
            for detail in list(types.values()):
                if detail["typeInfo"]["status"] == "REGISTERED":
                    self.deprecate_type(kind, {"domain": name, kind: detail["typeInfo"][kind]})

    def undeprecate_domain(self, request: Json) -> None:
        if not self.domain(request["name"]).deprecated:
            raise Fault("DomainAlreadyExistsFault", request["name"])
        self._set_domain_status(request["name"], "REGISTERED")

    def register_type(self, kind: str, request: Json) -> None:
        types = self.active_domain(request["domain"]).types[kind]
        reference = pick(request, "name", "version")
        if _type_key(reference) in types:
            raise Fault("TypeAlreadyExistsFault", describe_reference(kind, reference))
        if len(types) >= self._quotas.types_per_domain:
            raise over_limit(f"the domain already has {len(types)} types of this kind")
        detail = {
            "typeInfo": {
                kind: reference,
                "status": "REGISTERED",
                "creationDate": self._now(),
                **pick(request, "description"),
            },
            "configuration": pick(request, *(default for _, default, _ in _DEFAULTS[kind])),
        }
        self._save_type(request["domain"], kind, reference, detail)

    def describe_type(self, kind: str, request: Json) -> Json:
        detail = self.domain(request["domain"]).types[kind].get(_type_key(request[kind]))
        if detail is None:
            raise unknown(f"type: {describe_reference(kind, request[kind])}")
        return detail

    def list_types(self, kind: str, request: Json) -> Json:
        infos = {
            key: detail["typeInfo"]
            for key, detail in self.domain(request["domain"]).types[kind].items()
            if request.get("name") in (None, key[0])
        }
        return self._list(f"List {kind}", "typeInfos", infos, request)

    def deprecate_type(self, kind: str, request: Json) -> None:
        detail = self._type_with_status("REGISTERED", "TypeDeprecatedFault", kind, request)
        info = {**detail["typeInfo"], "status": "DEPRECATED", "deprecationDate": self._now()}
        self._save_type(request["domain"], kind, request[kind], {**detail, "typeInfo": info})

    def undeprecate_type(self, kind: str, request: Json) -> None:
        self.active_domain(request["domain"])
        detail = self._type_with_status("DEPRECATED", "TypeAlreadyExistsFault", kind, request)
        info = {**detail["typeInfo"], "status": "REGISTERED"}
        del info["deprecationDate"]
        self._save_type(request["domain"], kind, request[kind], {**detail, "typeInfo": info})

    def delete_type(self, kind: str, request: Json) -> None:
        self._type_with_status("DEPRECATED", "TypeNotDeprecatedFault", kind, request)
        self._save_type(request["domain"], kind, request[kind], None)

    def _type_with_status(self, status: str, fault: str, kind: str, request: Json) -> Json:
        detail = self.describe_type(kind, request)
        if detail["typeInfo"]["status"] != status:
            raise Fault(fault, describe_reference(kind, request[kind]))
        return detail

    def _set_domain_status(self, name: str, status: str) -> None:
        domain = self._domains[name]
        info = {**domain.detail["domainInfo"], "status": status}
        domain.detail = {**domain.detail, "domainInfo": info}
        self._store.save_registration((name,), domain.detail)

    def _save_type(self, domain: str, kind: str, reference: Json, detail: Json | None) -> None:
        key = _type_key(reference)
        if detail is None:
            del self._domains[domain].types[kind][key]
        else:
            self._domains[domain].types[kind][key] = detail
        self._store.save_registration((domain, kind, *key), detail)

    def _list(
        self, operation: str, member: str, infos: dict[tuple[str, str], Json], request: Json
    ) -> Json:
        pager = Pager(operation, request, self._now())
        keys = sorted(infos, reverse=pager.reverse)
        if pager.place:
            start = tuple(pager.place)
            keys = [key for key in keys if (key <= start if pager.reverse else key >= start)]
        status = request["registrationStatus"]
        return pager.page(
            member, ((key, infos[key]) for key in keys if infos[key]["status"] == status)
        )
