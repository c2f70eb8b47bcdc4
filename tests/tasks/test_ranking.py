"""How search ranks windows."""

import numpy as np
from sklearn.covariance import ShrunkCovariance
from sklearn.preprocessing import StandardScaler

from acoustic_plda.tasks.search.ranking import Likeness


def test_likeness_is_the_cosine_under_the_archives_shrunk_correlations():
    """The level of a background moves every band together, and no scaling of single columns can discount that."""
    random = np.random.default_rng(0)
    archive = (random.normal(0, 5, (500, 1)) + random.normal(size=(500, 40))) * np.geomspace(1, 30, 40)
    example = archive[:1] + np.append(np.full(10, 9.0), np.zeros(30))

    scaler = StandardScaler().fit(archive)
    windows, (wanted,) = scaler.transform(archive), scaler.transform(example)
    precision = ShrunkCovariance(shrinkage=0.8).fit(windows).precision_
    lengths = np.sqrt(np.vecdot(windows @ precision, windows) * (wanted @ precision @ wanted))
    found = Likeness.fit(archive, [example], unlike=[]).score(archive, needs_negatives=True)
    np.testing.assert_allclose(found, windows @ precision @ wanted / lengths, atol=1e-4)
