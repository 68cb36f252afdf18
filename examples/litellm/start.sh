#!/bin/sh
# A gateway on http://127.0.0.1:4000. Run it in your project, and give clients LITELLM_MASTER_KEY as their API key.
: "${LITELLM_MASTER_KEY:?Set it to a secret of your own that starts with sk-}"

# Without these, LiteLLM downloads lists when it starts.
export LITELLM_LOCAL_MODEL_COST_MAP=True LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS=True LITELLM_LOCAL_BLOG_POSTS=True \
    LITELLM_LOCAL_POLICY_TEMPLATES=True LITELLM_LOCAL_AUTOROUTER_PRESETS=True

# By default it would listen on every interface, and no setting in config.yaml changes that.
exec litellm --config "$(dirname "$0")/config.yaml" --host 127.0.0.1 "$@"
