import pytest


@pytest.fixture(autouse=True)
def no_tracing(monkeypatch):
    settings = {
        "LANGSMITH_TRACING": "false",
        "LANGCHAIN_TRACING_V2": "false",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "ENABLE_INSTRUMENTATION": "false",
        "AGENT_FRAMEWORK_USER_AGENT_DISABLED": "true",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def streamed(request):
    return request.param
