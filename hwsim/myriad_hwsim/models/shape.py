"""A decoder-only transformer, reduced to the sizes that decide its time and memory."""

from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Literal, NamedTuple

STATE_BYTES = 4  # Recurrent states are kept in 32 bits, since errors in them add up.
STATE_FLOPS = 6  # for a token, on each number of a state: to decay, update and read it


class Split(Enum):
    """The side of a weight matrix that tensor parallelism divides."""

    INPUTS = "inputs"
    OUTPUTS = "outputs"
    NEITHER = "neither"


class Matrix(NamedTuple):
    """One weight matrix, with those that share an input fused as the kernels fuse them."""

    inputs: int
    outputs: int
    split: Split

    @property
    def parameters(self) -> int:
        return self.inputs * self.outputs


@dataclass(frozen=True)
class LatentAttention:
    """Multi-head latent attention (MLA): keys and values pass through a narrow shared vector."""

    query_rank: int  # 0 when queries are not compressed
    kv_rank: int
    rope_dim: int


@dataclass(frozen=True)
class Experts:
    """The mixture of experts that replaces the MLP in `layers` of the model's layers."""

    count: int
    active: int  # experts that each token is routed to
    width: int
    shared_width: int  # of all shared experts together, which every token passes through
    layers: int
    latent_size: int = 0  # of the narrower vector that routed experts work on, if they do
    biased: bool = False


@dataclass(frozen=True)
class Recurrent:
    """A hybrid's linear-attention or state-space layers, which keep a state of a fixed size."""

    layers: int
    attention_layers: int  # that the model has besides
    heads: int  # the most ways that such a layer can be split
    parameters: int  # in one layer
    state_elements: int  # of one request in one layer


@dataclass(frozen=True)
class SparseAttention:
    """A light indexer scores every cached token, and attention reads only the best `top_k`."""

    top_k: int
    layers: int  # that have an indexer of their own
    heads: int
    head_dim: int
    parameters: int  # in one indexer


@dataclass(frozen=True)
class Quantization:
    """How a checkpoint stores its layers' weights."""

    precision: str
    block: int = 1  # weights along a side that share a scale, which no split may cut
    wide_attention: bool = False  # whether attention stays in 16 bits


@dataclass(frozen=True)
class ModelShape:
    """Two shapes are equal when their sizes are, whatever their names.

    FLOP counts are for one token's forward pass, with a multiply-add as two.
    """

    name: str = field(compare=False)
    layers: int
    hidden: int
    heads: int
    kv_heads: int
    head_dim: int  # of queries and keys
    value_dim: int
    mlp_width: int  # in the layers that have no experts
    gated_mlp: bool
    vocab: int
    tied_embeddings: bool
    latent: LatentAttention | None = None
    experts: Experts | None = None
    window: int = 0  # tokens that a sliding-window layer looks back over
    window_layers: int = 0
    prediction_layers: int = 0  # for multi-token prediction; outside `layers` and `parameters`
    learned_positions: int = 0
    layer_vector_parameters: int = 0  # one layer's norms and biases
    vision_parameters: int = 0  # held in memory, but no text token passes through them
    gated_attention: bool = False
    recurrent: Recurrent | None = None
    sparse: SparseAttention | None = None
    quantization: Quantization | None = None
    # Whether attention stays in 16 bits when a model that is not quantised is served in 4.
    wide_attention: bool = False
    fp4_format: str = "fp4"  # what `fp4` means for it
    context_tokens: int = field(default=0, compare=False)  # 0 when the config does not say

    @property
    def attention_kind(self) -> Literal["mha", "gqa", "mla"]:
        if self.latent:
            return "mla"
        return "mha" if self.kv_heads == self.heads else "gqa"

    @property
    def expert_layers(self) -> int:
        return self.experts.layers if self.experts else 0

    @property
    def dense_layers(self) -> int:
        return self.layers - self.expert_layers

    @property
    def attention_layers(self) -> int:
        return self.recurrent.attention_layers if self.recurrent else self.layers

    @cached_property
    def attention_matrices(self) -> tuple[Matrix, ...]:
        """One layer's projections into and out of attention."""
        queries = self.heads * self.head_dim * (2 if self.gated_attention else 1)
        output = Matrix(self.heads * self.value_dim, self.hidden, Split.INPUTS)
        if not (latent := self.latent):
            keys_values = self.kv_heads * (self.head_dim + self.value_dim)
            return Matrix(self.hidden, queries + keys_values, Split.OUTPUTS), output
        compressed = latent.query_rank + latent.kv_rank + latent.rope_dim
        keys_values = self.heads * (self.head_dim - latent.rope_dim + self.value_dim)
        return (
            Matrix(self.hidden, compressed, Split.NEITHER),
            Matrix(latent.query_rank or self.hidden, queries, Split.OUTPUTS),
            Matrix(latent.kv_rank, keys_values, Split.OUTPUTS),
            output,
        )

    def mlp_matrices(self, width: int) -> tuple[Matrix, ...]:
        """The matrices of an MLP or of one expert of this width."""
        return (
            Matrix(self.hidden, width * (2 if self.gated_mlp else 1), Split.OUTPUTS),
            Matrix(width, self.hidden, Split.INPUTS),
        )

    def mlp_parameters(self, width: int) -> int:
        return (3 if self.gated_mlp else 2) * self.hidden * width

    @cached_property
    def attention_parameters(self) -> int:
        """In one layer."""
        return sum(matrix.parameters for matrix in self.attention_matrices)

    @property
    def expert_parameters(self) -> int:
        """In one routed expert of one layer."""
        if not (experts := self.experts):
            return 0
        return self.mlp_parameters(experts.width) // self.hidden * self.expert_hidden

    @property
    def expert_hidden(self) -> int:
        """The size of the vector that a token takes to its routed experts."""
        return (self.experts or _NO_EXPERTS).latent_size or self.hidden

    @property
    def router_parameters(self) -> int:
        """In one layer's router, with any projections to and from the experts' latent size."""
        experts = self.experts or _NO_EXPERTS
        return self.hidden * (experts.count + 2 * experts.latent_size)

    @cached_property
    def dense_layer_parameters(self) -> int:
        """In one layer that has no experts."""
        mlp = self.mlp_parameters(self.mlp_width)
        return self.attention_parameters + mlp + self.layer_vector_parameters

    @cached_property
    def expert_layer_shared_parameters(self) -> int:
        """In one layer that has experts, apart from the routed experts themselves."""
        if not (experts := self.experts):
            return 0
        shared = self.mlp_parameters(experts.shared_width) + self.router_parameters
        return self.attention_parameters + shared + self.layer_vector_parameters

    @cached_property
    def routed_parameters(self) -> int:
        """In all routed experts of all layers."""
        return self.expert_layers * self.expert_parameters * (self.experts or _NO_EXPERTS).count

    @property
    def head_parameters(self) -> int:
        """In the output matrix, which is also the size of the token embedding."""
        return self.vocab * self.hidden

    @property
    def embedding_parameters(self) -> int:
        """In the token and position embeddings and, unless it is tied, the output matrix."""
        tables = self.head_parameters * (1 if self.tied_embeddings else 2)
        return tables + self.learned_positions * self.hidden

    @cached_property
    def active_layer_parameters(self) -> int:
        """In all the layers, counting only those that one token passes through."""
        routed = (self.experts or _NO_EXPERTS).active * self.expert_parameters
        plain = self.dense_layers * self.dense_layer_parameters + self.expert_layers * (
            self.expert_layer_shared_parameters + routed
        )
        replaced = (self.layers - self.attention_layers) * self.attention_parameters
        others = sum(it.layers * it.parameters for it in (self.recurrent, self.sparse) if it)
        return plain - replaced + others

    @cached_property
    def active_parameters(self) -> int:
        final_norm = self.hidden
        return self.active_layer_parameters + self.embedding_parameters + final_norm

    @cached_property
    def parameters(self) -> int:
        experts = self.experts or _NO_EXPERTS
        unvisited = experts.layers * (experts.count - experts.active) * self.expert_parameters
        return self.active_parameters + unvisited + self.vision_parameters

    @property
    def matrix_flops_per_token(self) -> int:
        """In the weight matrices of every layer and of the output."""
        return 2 * (self.active_layer_parameters + self.head_parameters)

    @property
    def attention_flops_per_pair(self) -> int:
        """For one query to attend to one key, in one layer."""
        return 2 * self.heads * (self.head_dim + self.value_dim)

    def keys_cached(self, context: float) -> float:
        """Keys that a sequence keeps, over all layers. A sliding window keeps only its own."""
        full_layers = self.attention_layers - self.window_layers
        return full_layers * context + self.window_layers * min(context, self.window)

    def keys_attended(self, context: float) -> float:
        """Keys that a token with `context` tokens before it attends to, over all layers."""
        return self.keys_cached(min(context, self.sparse.top_k) if self.sparse else context)

    def mean_keys_attended(self, seq_len: int) -> float:
        """The mean of `keys_attended` over a causal sequence."""
        reach = min(seq_len, self.sparse.top_k) if self.sparse else seq_len
        window = min(self.window, reach)
        in_reach, in_window = (it * (1 - it / (2 * seq_len)) for it in (reach, window))
        full_layers = self.attention_layers - self.window_layers
        return full_layers * in_reach + self.window_layers * in_window

    @property
    def index_flops_per_pair(self) -> int:
        """For all the indexers to score one cached token."""
        sparse = self.sparse
        return 2 * sparse.layers * sparse.heads * sparse.head_dim if sparse else 0

    @property
    def state_elements(self) -> int:
        """What a sequence of any length keeps in all the recurrent layers."""
        return self.recurrent.layers * self.recurrent.state_elements if self.recurrent else 0

    def flops_per_token(self, seq_len: int) -> float:
        """The mean over a causal sequence."""
        attention = self.attention_flops_per_pair * self.mean_keys_attended(seq_len)
        attention += self.index_flops_per_pair * seq_len / 2
        return self.matrix_flops_per_token + attention + STATE_FLOPS * self.state_elements

    @property
    def kv_elements_per_layer(self) -> int:
        """Numbers that one layer caches for one token."""
        if self.latent:
            return self.latent.kv_rank + self.latent.rope_dim
        return self.kv_heads * (self.head_dim + self.value_dim)

    def kv_bytes(self, context: float, element_bytes: float = 2) -> float:
        """All that a whole sequence keeps: its keys and values, any index, and any state."""
        cached = self.keys_cached(context) * self.kv_elements_per_layer * element_bytes
        return cached + context * self.index_bytes_per_token + self.state_elements * STATE_BYTES

    @property
    def index_bytes_per_token(self) -> int:
        """Indexers cache their keys in 8 bits."""
        return self.sparse.layers * self.sparse.head_dim if self.sparse else 0


_NO_EXPERTS = Experts(count=0, active=0, width=0, shared_width=0, layers=0)
