"""From the Baum-Welch statistics of a recording to one vector."""
