"""The mathematics: arrays in, arrays out. Equation numbers are those of Jiang and Leung unless said otherwise."""
