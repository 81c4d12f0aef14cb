"""Defect detection data sets in YOLO, COCO, Pascal VOC and LabelMe format."""
