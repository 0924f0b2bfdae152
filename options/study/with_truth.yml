# For scripts/study.py: the reference photos that have boxes or a ground truth.
base: ../test/reference_photos.yml
name: with_truth

datasets: {test_haze: ~, test_rain: ~, test_snow: ~, test_sots: ~, test_outdoor_rain: ~, test_detection: {name: fog}}

val:
  metrics: {fade: ~, niqe: ~, sseq: ~, sigma: ~, hcc: ~, piqe: ~, vlm_vis: ~}
