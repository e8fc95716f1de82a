# Llama 3.1 405B. With --balance-ends, its 126 layers divide into 16 pipeline stages.
num_layers: 126
hidden_size: 16384
ffn_hidden_size: 53248
num_attention_heads: 128
num_query_groups: 8
vocab_size: 128256
seq_length: 8192
