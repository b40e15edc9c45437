"""Causal and masked language models from the transformers library."""

from controversy.errors import InputError
from controversy.models.extras import fetching, require
from controversy.models.huggingface import text_input
from controversy.models.model import Model


def language(name: str) -> Model:
    """Load a model that gives each sentence's log probability.

    A causal model's is the sum over the sentence's tokens, after the token that begins a text. A
    masked model's is its pseudo-log-likelihood: the sum over tokens, each masked in turn. Code that
    comes with a checkpoint is never run.

    Args:
        name: An id such as `"distilbert/distilgpt2"`, or a folder.
    """
    library = require("transformers")
    from controversy.models.bridge_language import Causal, Masked

    library.logging.disable_progress_bar()
    safely = {"trust_remote_code": False}
    with fetching(f"hf:{name}"):
        kinds = library.AutoConfig.from_pretrained(name, **safely).architectures or [""]
        masked = kinds[0].endswith(("ForMaskedLM", "ForPreTraining"))
        if not (masked or kinds[0].endswith(("ForCausalLM", "LMHeadModel"))):
            raise InputError(
                f"hf:{name} is no causal or masked language model, so it gives sentences no "
                "probability. For the odd one of three by its features, add --options 3."
            )
        loader = library.AutoModelForMaskedLM if masked else library.AutoModelForCausalLM
        network, loading = loader.from_pretrained(name, output_loading_info=True, **safely)
        tokeniser = library.AutoTokenizer.from_pretrained(name, **safely)
    if missing := sorted(loading["missing_keys"]):
        raise InputError(f"hf:{name} lacks the weights that predict words, such as {missing[0]}.")
    longest = text_input(tokeniser, network.config).longest
    return Model((Masked if masked else Causal)(network, tokeniser, longest), runs="numpy")
