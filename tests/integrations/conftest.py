import os

import pytest

# Not in a fixture, since Agent Framework reads its setting when it is imported.
os.environ.update(
    LANGSMITH_TRACING="false",
    LANGCHAIN_TRACING_V2="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    ENABLE_INSTRUMENTATION="false",
    AGENT_FRAMEWORK_USER_AGENT_DISABLED="true",
)


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def streamed(request):
    return request.param
