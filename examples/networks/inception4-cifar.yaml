# Inception-v4 (Szegedy, Ioffe, Vanhoucke and Alemi, 2017), for 32 x 32 images in 10 classes:
# the stem has stride 1.
desim: 1
layers:
  - {name: stem, input: 32x32x3, filters: 32, filter: 3}
  - {name: stem, input: 30x30x32, filters: 32, filter: 3, padding: 1}
  - {name: stem, input: 30x30x32, filters: 64, filter: 3, padding: 1}
  - {name: stem, input: 30x30x64, filters: 96, filter: 3, padding: 1}
  - {name: stem, input: 30x30x160, filters: 64}
  - {name: stem, input: 30x30x64, filters: 64, filter: 7x1, padding: [3, 0]}
  - {name: stem, input: 30x30x64, filters: 64, filter: 1x7, padding: [0, 3]}
  - {name: stem, input: 30x30x64, filters: 96, filter: 3, padding: 1}
  - {name: stem, input: 30x30x160, filters: 64}
  - {name: stem, input: 30x30x64, filters: 96, filter: 3, padding: 1}
  - {name: stem, input: 30x30x192, filters: 192, filter: 3, padding: 1}
  - repeat: 4
    layers:
      - {name: A, input: 30x30x384, filters: 64}
      - {name: A, input: 30x30x64, filters: 96, filter: 3, padding: 1}
      - {name: A, input: 30x30x96, filters: 96, filter: 3, padding: 1}
      - {name: A, input: 30x30x384, filters: 64}
      - {name: A, input: 30x30x64, filters: 96, filter: 3, padding: 1}
      - {name: A, input: 30x30x384, filters: 96, repeat: 2}
  - {name: reduction A, input: 30x30x384, filters: 192}
  - {name: reduction A, input: 30x30x192, filters: 224, filter: 3, padding: 1}
  - {name: reduction A, input: 30x30x224, filters: 256, filter: 3, stride: 2}
  - {name: reduction A, input: 30x30x384, filters: 384, filter: 3, stride: 2}
  - repeat: 7
    layers:
      - {name: B, input: 14x14x1024, filters: 384}
      - {name: B, input: 14x14x1024, filters: 192}
      - {name: B, input: 14x14x192, filters: 224, filter: 1x7, padding: [0, 3]}
      - {name: B, input: 14x14x224, filters: 256, filter: 7x1, padding: [3, 0]}
      - {name: B, input: 14x14x1024, filters: 192}
      - {name: B, input: 14x14x192, filters: 192, filter: 1x7, padding: [0, 3]}
      - {name: B, input: 14x14x192, filters: 224, filter: 7x1, padding: [3, 0]}
      - {name: B, input: 14x14x224, filters: 224, filter: 1x7, padding: [0, 3]}
      - {name: B, input: 14x14x224, filters: 256, filter: 7x1, padding: [3, 0]}
      - {name: B, input: 14x14x1024, filters: 128}
  - {name: reduction B, input: 14x14x1024, filters: 192}
  - {name: reduction B, input: 14x14x192, filters: 192, filter: 3, stride: 2, padding: 1}
  - {name: reduction B, input: 14x14x1024, filters: 256}
  - {name: reduction B, input: 14x14x256, filters: 256, filter: 1x7, padding: [0, 3]}
  - {name: reduction B, input: 14x14x256, filters: 320, filter: 7x1, padding: [3, 0]}
  - {name: reduction B, input: 14x14x320, filters: 320, filter: 3, stride: 2, padding: 1}
  - repeat: 3
    layers:
      - {name: C, input: 7x7x1536, filters: 384}
      - {name: C, input: 7x7x384, filters: 448, filter: 1x3, padding: [0, 1]}
      - {name: C, input: 7x7x448, filters: 512, filter: 3x1, padding: [1, 0]}
      - {name: C, input: 7x7x512, filters: 256, filter: 1x3, padding: [0, 1]}
      - {name: C, input: 7x7x512, filters: 256, filter: 3x1, padding: [1, 0]}
      - {name: C, input: 7x7x1536, filters: 384}
      - {name: C, input: 7x7x384, filters: 256, filter: 3x1, padding: [1, 0]}
      - {name: C, input: 7x7x384, filters: 256, filter: 1x3, padding: [0, 1]}
      - {name: C, input: 7x7x1536, filters: 256, repeat: 2}
  - {name: fc, gemm: [1, 10, 1536]}
