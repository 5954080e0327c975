"""pytest's options. They are here since pytest looks no deeper for them when it is given no path."""


def pytest_addoption(parser):
    parser.addoption("--kernel", help="the guests' kernel, as for `hicain up`")
    parser.addoption("--all", action="store_true", help="also run the tests marked slow")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--all"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
