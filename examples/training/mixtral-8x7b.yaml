# Mixtral 8x7B: each token is routed to two of eight experts.
num_layers: 32
hidden_size: 4096
ffn_hidden_size: 14336
num_attention_heads: 32
num_query_groups: 8
vocab_size: 32000
seq_length: 4096
num_experts: 8
moe_router_topk: 2
