"""The mathematics: arrays in, arrays out.

Equation numbers are those of Jiang and Leung unless said otherwise. In shapes, D is the size of a vector, and H that
of PLDA's class variable. ``class_ids`` number the classes from 0 to ``n_classes`` - 1.
"""
