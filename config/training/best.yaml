# The shipped network: supervised by the exact flow of `evreef dataset random`.
network: {architecture: deblur, width: 16, bins: 8}
data:
  spans: [0.08, 0.15, 0.3, 0.5, 1, 1, 1, 1, 1, 1, 1, 2, 3]
  crop_px: 224
augment:
  flips: true
  transpose: true
  swap_polarity: true
  gain: 1.5
  degrade: 0.12
  flicker: 0.2
  paste: 0.15
loss: {kind: supervised, quiet_weight: 0.2}
optimiser: {kind: muon, learning_rate: 0.002, weight_decay: 0.03, warm_up: 0.02}
batch: 16
steps: 60000
