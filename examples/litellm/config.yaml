# Start it with start.sh, which binds it to loopback. The providers' keys come from the environment.
model_list:
  - model_name: "claude-*"
    litellm_params: {model: "anthropic/claude-*"}
  - model_name: "gpt-*"
    litellm_params: {model: "openai/gpt-*"}

litellm_settings:
  callbacks: [token_budget.integrations.litellm.callback]

router_settings:
  num_retries: 0 # The client retries by itself, and each of its attempts is checked against the caps.

general_settings:
  master_key: os.environ/LITELLM_MASTER_KEY
