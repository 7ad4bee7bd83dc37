"""The xdist groups, each of which runs on one worker and shares its slow servers."""

import pytest

JVM_FIXTURES = ["broker", "secure_broker", "registry", "opensearch", "rabbit_broker"]


def group_of(item):
    marker = item.get_closest_marker("xdist_group")
    return marker and (marker.args[0] if marker.args else marker.kwargs["name"])


class JvmsEndWithTheirGroup:
    """A pytest plugin. An idle JVM still takes CPU, and a later test that needs one starts it."""

    def __init__(self):
        self._running = []

    def pytest_fixture_setup(self, fixturedef, request):
        if fixturedef.argname in [*JVM_FIXTURES, "chromium"]:
            self._running.append((fixturedef, request))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item, nextitem):
        try:
            return (yield)
        finally:
            while self._running and nextitem and group_of(nextitem) != group_of(item):
                fixture, request = self._running.pop()
                fixture.finish(request)
