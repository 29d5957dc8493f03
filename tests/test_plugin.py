"""The pytest plugin, in a service developer's own test run."""

from tests.readme import blocks


def test_the_readmes_example_passes_in_parallel(pytester):
    [example] = [code for language, code in blocks() if language == "python" and "def test_" in code]
    assert len(example.strip().splitlines()) <= 10
    pytester.makepyfile(**{f"test_{n}": example for n in range(4)})
    pytester.runpytest_subprocess("-n", "2").assert_outcomes(passed=4)


def test_a_run_that_does_not_use_it_imports_nothing_heavy_and_starts_no_thread(pytester):
    pytester.makepyfile("""
        import sys, threading

        def test_nothing():
            assert "phone_sim.lab.pytest_plugin" in sys.modules
            assert not {"twisted", "gateway", "msgspec", "lxml"} & set(sys.modules)
            assert threading.active_count() == 1
    """)
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


def test_it_leaves_twisteds_global_reactor_to_the_service(pytester):
    pytester.makepyfile("""
        import sys

        def test_browse(phone, serve_origin):
            def application(environ, start_response):
                start_response("200 OK", [("Content-Type", "text/plain")])
                return [b"hello"]

            assert phone.go(serve_origin(application).replace("127.0.0.1", "localhost")).lines == ["hello"]
            assert "twisted.internet.reactor" not in sys.modules
    """)
    pytester.runpytest_subprocess().assert_outcomes(passed=1)
