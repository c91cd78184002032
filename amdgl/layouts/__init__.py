"""Linear layouts over GF(2): which thread holds an element, and where it lies in LDS."""
