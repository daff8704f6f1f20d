# What the manual of fd22cbc shows, and programs may therefore use. Add to this file; take nothing out of it without an
# upgrade step in the changelog.

# The positional parameters in their order, and after `*` the keywords.
functions:
  sparsebox:Evaluator: [classes, protocol, "*", iou, max_detections, box_format]
  sparsebox:aiou: [a, b]
  sparsebox:apply: [data, decisions, "*", out, to, copy_images]
  sparsebox:compare: [grid, out, "*", data, settings, devices, jobs]
  sparsebox:convert: [data, to, out, "*", split, copy_images]
  sparsebox:demo: [out]
  sparsebox:ensemble: [files, out, "*", method, iou, weights, scores, min_score, max_detections, ancestors, data, split,
    format, input_format, model_names]
  sparsebox:evaluate: [truth, detections, "*", protocol, split, iou, min_score, max_detections, format, model_names,
    trust_ids]
  sparsebox:export: [run, out, "*", min_score, max_detections]
  sparsebox:fetch: [name, "*", out, split, classes, count, mirror]
  sparsebox:figure: [kind, data, sources, "*", out, split, classes, parts, min_score, protocol, ids, count, seed]
  sparsebox:inspect: [data, "*", split, decode]
  sparsebox:iou: [a, b]
  sparsebox:load: [data, split, "*", strict]
  sparsebox:load_model: [run, device, precision]
  sparsebox:merge: [data, "*", out, rename, copy_images]
  sparsebox:missing: [run, data, out, "*", split, min_score, iou, page, count, device, format, model_names, trust_ids]
  sparsebox:parts: [data, "*", out, split, tau]
  sparsebox:predict: [run, data, out, "*", split, format, to, copy_images, draw, min_score, max_detections, tta, flip,
    scales, ancestors, device, precision, devices]
  sparsebox:read_detections: [path, format, "*", names, box_format, classes]
  sparsebox:report: [truth, detections, "*", out, split, protocol, iou, min_score, max_detections, score, classes,
    bootstrap, seed, format, model_names, trust_ids]
  sparsebox:show: [data, "*", out, split, classes, ids, count, seed]
  sparsebox:sparsify: [data, alpha, "*", out, classes, split, seed, per_box, copy_images]
  sparsebox:split: [data, "*", out, val, test, split, seed, copy_images]
  sparsebox:train: [data, out, "*", split, val, settings, resume, devices]
  sparsebox:write_detections: [detections, out, format]
  sparsebox.sampling:Extra: [boxes, labels, positive]
  sparsebox.sampling:Federated: []
  sparsebox.sampling:IgnoreExtra: []
  sparsebox.sampling:PartAware: [parts, tau]
  sparsebox.sampling:Propensity: [shares]
  sparsebox.sampling:SoftSampling: []
  sparsebox.sampling:Subclasses: [descendants]
  sparsebox.sampling:Targets: [boxes, labels, states, regions, coverage, extra]
  sparsebox.sampling:sigmoid_loss: [logits, positive, sampled, weights]
  sparsebox.ops:keep_mask: [boxes, threshold, labels]
  sparsebox.ops:roi_align: [table, layout, boxes, levels, size]
  sparsebox.training:DetectionDataset: [data, split]
  sparsebox.training:DetectionLoader: [dataset, batch_size, "*", short_edge, seed]
  sparsebox.reports.draw:draw_boxes: [image_rgb, xyxy, labels, names, scores, notes, colours]
  sparsebox.reports.draw:side_by_side: [pictures, captions]
  sparsebox.evaluation:mean_difference: [ours, theirs, classes]
  sparsebox.sampling:Targets.of: [boxes, labels, states, regions, coverage, step]
  sparsebox.sampling:Extra.of: [images, step]
  sparsebox.evaluation:Scores.mean: [classes]
  sparsebox.evaluation:Scores.sweep: [classes, scores]
  sparsebox.evaluation:Scores.at: [score]
  sparsebox.evaluation:Scores.thresholds: [precision]
  sparsebox.evaluation:Scores.curve: [name]
  sparsebox.evaluation:Scores.errors: [score]
  sparsebox.evaluation:Scores.interval: [classes]
  sparsebox.evaluation:Scores.difference: [other, classes]
  sparsebox.evaluation:Scores.table: [score, precision]
  sparsebox.evaluation:Scores.to_json: [score, precision]

commands:
  demo: [out]
  report: [out, protocol, split, iou, min-score, max-detections, score, classes, bootstrap, seed, format, model-names,
    trust-ids, READING]
  train: [out, split, val, method, parts, teacher, from, classes, rarest, preset, settings, epochs, steps, batch-size,
    backbone, weights, seed, device, devices, precision, set, resume, READING]
  predict: [out, split, format, to, copy-images, draw, min-score, tta, flip, no-flip, scales, ancestors, no-ancestors,
    max-detections, device, devices, precision, READING]
  export: [out, min-score, max-detections]
  evaluate: [protocol, split, iou, min-score, max-detections, score, precision, classes, sweep, errors, bootstrap,
    against, seed, csv, curves, confusion, format, model-names, trust-ids, json, READING]
  ensemble: [out, method, iou, weights, scores, min-score, max-detections, ancestors, no-ancestors, data, split, format,
    input-format, model-names, READING]
  missing: [out, split, min-score, iou, page, count, device, format, model-names, trust-ids, json, READING]
  apply: [out, to, copy-images, json, READING]
  inspect: [split, decode, json, READING]
  show: [out, split, classes, ids, count, seed, json, READING]
  merge: [out, rename, split, copy-images, json, READING]
  split: [out, val, test, split, seed, copy-images, json, READING]
  fetch: [out, split, classes, count, mirror, json]
  sparsify: [alpha, out, classes, split, per-box, seed, copy-images, json, READING]
  convert: [to, out, split, copy-images, json, READING]
  parts: [out, split, tau, json, READING]
  compare: [out, data, alphas, seeds, split, score-on, preset, parts, set, devices, jobs, json, READING]
  figure: [out, split, classes, parts, min-score, protocol, ids, count, seed, READING]

# What READING stands for. In Python, the functions of those commands take these as keywords.
reading: [images, incomplete, partial, labels, hierarchy, names, voc-parts, box-format]
