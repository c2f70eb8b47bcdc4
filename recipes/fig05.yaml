title: "Jiang and Leung, Fig. 5: the eight prediction criteria"
notes:
  - The paper's corpus is Kingline081. Its settings are the preset paper.
  - "Chosen here: the values of C between 1 and 100."
config: paper
systems:
  - name: PLDA, Cmax
    criteria: [CmaxCond, CmaxJoint]
    sweep:
      plda.cmax: [1, 2, 3, 5, 7, 10, 15, 20, 30, 40, 50, 60, 70, 85, 100]
  - name: PLDA
    criteria: [OrdinCond, ArithCond, GeoCond, OrdinJoint, ArithJoint, GeoJoint]
symbols: {plda.cmax: C}
figures:
  - name: fig05a
    title: Conditional criteria
    x: plda.cmax
    x_label: Pairs that vote, C
    series: criterion
    where: {criterion: [OrdinCond, ArithCond, GeoCond, CmaxCond]}
  - name: fig05b
    title: Joint criteria
    x: plda.cmax
    x_label: Pairs that vote, C
    series: criterion
    where: {criterion: [OrdinJoint, ArithJoint, GeoJoint, CmaxJoint]}
claims:
  - text: Conditional criteria beat joint ones
    higher: {criterion: [OrdinCond, ArithCond, GeoCond, CmaxCond]}
    lower: {criterion: [OrdinJoint, ArithJoint, GeoJoint, CmaxJoint]}
  - text: With few voters, CmaxCond beats OrdinCond
    higher: {criterion: CmaxCond, plda.cmax: [3, 5]}
    lower: {criterion: OrdinCond}
  - text: With few voters, CmaxJoint beats OrdinJoint
    higher: {criterion: CmaxJoint, plda.cmax: [3, 5]}
    lower: {criterion: OrdinJoint}
  - text: With many voters, CmaxCond keeps up with OrdinCond
    higher: {criterion: CmaxCond, plda.cmax: [85, 100]}
    lower: {criterion: OrdinCond}
  - text: The geometric mean beats the arithmetic
    higher: {criterion: [GeoCond, GeoJoint]}
    lower: {criterion: [ArithCond, ArithJoint]}
