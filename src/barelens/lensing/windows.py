"""Windows: the linear maps from one pair's C(ℓ), on a grid's multipoles, to its data points."""

from collections.abc import Sequence

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.special import erfc, eval_jacobi, gammaln, jv

from barelens import __version__
from barelens.core.arrays import Array, spline_matrix
from barelens.core.cache import cached
from barelens.core.errors import InputError
from barelens.lensing.filters import band_weights, cosebi_weights
from barelens.lensing.grid import Grid
from barelens.survey.statistics import ANGULAR, KIDS_BANDS, KINDS, SPECTRA, Kind, Statistic
from barelens.survey.survey import AngularWindow, CosebiRange, KidsBand, MapFilter, Points, Window

Spins = tuple[int, int]
XI_PLUS, XI_MINUS, TANGENTIAL, SCALAR = (2, 2), (2, -2), (2, 0), (0, 0)
"""The indices of Wigner's d; on a flat sky they give J0, J4, J2 and J0."""

_HANDOVER, _HANDOVER_WIDTH = 100.0, 15.0
_TAPER = 120.0
_LN_ELL_STEP = 1 / 250
_LN_THETA_STEP = 0.12
_ANNULUS_NODES = 8


def multipole_matrix(grid: Grid, ell: Array) -> Array:
    """Return the matrix that interpolates a spectrum to `ell`; it is zero beyond the grid."""
    ln_nu = np.log(ell + 0.5)
    inside = (ln_nu > grid.ln_nu[0] - 1e-9) & (ln_nu < grid.ln_nu[-1] + 1e-9)
    # ℓ^1.5 C(ℓ) is flatter than C(ℓ), and the interpolation stays linear in C.
    tilt = np.exp(1.5 * (grid.ln_nu - ln_nu[:, None])) * inside[:, None]
    return np.asarray(spline_matrix(grid.ln_nu, ln_nu, degree=5) * tilt)


def angle_matrix(
    grid: Grid,
    spins: Spins,
    theta: Array,
    edges: Array | None = None,
    transfer: Array | None = None,
) -> Array:
    """Return the matrix (angles, multipoles) of the curved-sky transform to `theta`.

    Parameters
    ----------
    theta
        Angles in radians.
    edges
        (angles, 2). Rows that are not NaN are averaged over this annulus, by area.
    transfer
        A factor on each multipole from 0 on, as for a filtered map. The sum ends with it.
    """
    limits = np.column_stack([theta, theta])
    if edges is not None:
        limits = np.where(np.isnan(edges), limits, edges)
    limits, rows = np.unique(limits, axis=0, return_inverse=True)
    nodes, weights = np.polynomial.legendre.leggauss(
        _ANNULUS_NODES * (1 if transfer is None else 8)
    )
    inner = np.maximum(limits[:, :1], limits[:, 1:] / 100)
    angles = inner * (limits[:, 1:] / inner) ** ((1 + nodes) / 2)
    area = weights * angles * np.sin(angles)

    if transfer is None:
        ln_theta, table = _angle_table(grid, spins, angles.min(), angles.max())
        values = spline_matrix(ln_theta, np.log(angles.ravel()), degree=5) @ table
    else:
        ell = np.arange(2, len(transfer))
        summand = _summand(spins, ell, angles.ravel()) * transfer[2:]
        values = summand @ multipole_matrix(grid, ell.astype(float))
    area /= area.sum(axis=1, keepdims=True)
    return np.asarray(np.einsum("an,anl->al", area, values.reshape(*area.shape, -1))[rows.ravel()])


def weighted_matrix(grid: Grid, spins: Spins, windows: Sequence[AngularWindow]) -> Array:
    """Return the matrix (windows, multipoles) of weighted sums of the transform over angles."""
    low, high = min(w.theta.min() for w in windows), max(w.theta.max() for w in windows)
    ln_theta, table = _angle_table(grid, spins, low, high)
    spline = make_interp_spline(ln_theta, table, k=5)
    return np.array([window.weight @ spline(np.log(window.theta)) for window in windows])


def cosebi_matrix(grid: Grid, window: CosebiRange, modes: int) -> Array:
    """Return the matrix (modes, multipoles) of the first logarithmic COSEBIs."""
    theta, weights = cosebi_weights(window, modes)
    return weighted_matrix(grid, XI_PLUS, [AngularWindow(theta, row) for row in weights])


def kids_band_matrix(grid: Grid, bands: Sequence[KidsBand], *, of_lenses: bool = False) -> Array:
    """Return the matrix (bands, multipoles) of KiDS's band powers, of shear or around lenses."""
    weights = [band_weights(band) for band in bands]
    parts = [(TANGENTIAL, 3)] if of_lenses else [(XI_PLUS, 1), (XI_MINUS, 2)]
    matrices = (
        weighted_matrix(grid, spins, [AngularWindow(w[0], w[i]) for w in weights])
        for spins, i in parts
    )
    return np.asarray(sum(matrices))


def spins_of(statistic: int) -> Spins:
    """Return those of a correlation function."""
    if statistic == Statistic.XI_MINUS:
        return XI_MINUS
    return (SCALAR, TANGENTIAL, XI_PLUS)[int(np.sum(KINDS[statistic] == Kind.SOURCE))]


def survey_matrix(grid: Grid, points: Points) -> Array:
    """Return the matrix (points, multipoles) that takes each point's spectrum to its value."""
    matrix, windows = np.empty((len(points), len(grid.ell))), list(enumerate(points.windows))
    for statistic in np.intersect1d(points.statistic, ANGULAR).tolist():
        wanted, spins = points.statistic == statistic, spins_of(statistic)
        if weighted := {i: w for i, w in windows if wanted[i] and isinstance(w, AngularWindow)}:
            matrix[list(weighted)] = weighted_matrix(grid, spins, list(weighted.values()))
        plain = {i: w for i, w in windows if wanted[i] and isinstance(w, MapFilter | None)}
        for kept in set(plain.values()):
            rows = [i for i, w in plain.items() if w is kept]
            transfer = kept.transfer if kept else None
            matrix[rows] = angle_matrix(
                grid, spins, points.scale[rows], points.edges[rows], transfer
            )
    for cosebis in {w for _, w in windows if isinstance(w, CosebiRange)}:
        rows = [i for i, w in windows if isinstance(w, CosebiRange) and w == cosebis]
        modes = points.scale[rows].astype(int)
        matrix[rows] = cosebi_matrix(grid, cosebis, int(modes.max()))[modes - 1]
    for statistic in np.intersect1d(points.statistic, KIDS_BANDS).tolist():
        wanted, of_lenses = points.statistic == statistic, statistic == Statistic.KIDS_GALAXY_SHEAR
        bands = {i: w for i, w in windows if wanted[i] and isinstance(w, KidsBand)}
        distinct = list(dict.fromkeys(bands.values()))
        rows = [distinct.index(band) for band in bands.values()]
        matrix[list(bands)] = kids_band_matrix(grid, distinct, of_lenses=of_lenses)[rows]
    ell, interpolation = np.empty(0), np.empty(0)
    for row in np.flatnonzero(np.isin(points.statistic, SPECTRA)):
        window = own if isinstance(own := points.windows[row], Window) else None
        wanted = points.scale[row : row + 1] if window is None else window.ell
        if not np.array_equal(wanted, ell):
            ell, interpolation = wanted, multipole_matrix(grid, wanted)
        matrix[row] = interpolation[0] if window is None else window.weight @ interpolation
        if not matrix[row].any():
            raise InputError(f"band power {row + 1} has no weight between ℓ = 2 and 10⁷")
    return matrix


def b_mode_sign(points: Points) -> Array:
    """Return how each point sees B modes: they add to ξ+, and subtract from ξ−."""
    plus, minus = (points.statistic == each for each in (Statistic.XI_PLUS, Statistic.XI_MINUS))
    return np.asarray(1.0 * plus - minus)


def _angle_table(grid: Grid, spins: Spins, low: float, high: float) -> tuple[Array, Array]:
    """Return ln θ from below `low` to above `high`, and the transform (angles, multipoles) there.

    Correlations of a smooth spectrum are smooth in ln θ, so this serves any number of angles.
    """
    step = _LN_THETA_STEP / grid.resolution
    ln_theta = np.arange(np.log(low) - 3 * step, np.log(high) + 3 * step, step)
    settings = [__version__, grid.ell, spins, ln_theta]
    stored = cached("angles", settings, lambda: {"sum": _smooth_sum(grid, spins, np.exp(ln_theta))})
    return ln_theta, stored["sum"]


def _summand(spins: Spins, ell: np.typing.NDArray[np.integer], theta: Array) -> Array:
    """Return (2ℓ + 1)/4π times Wigner's d, (angles, ell), signed so that it starts positive."""
    m, n = spins
    a, b, half = m - n, m + n, theta[:, None] / 2
    norm = np.exp(
        (gammaln(ell + m + 1) + gammaln(ell - m + 1) - gammaln(ell + n + 1) - gammaln(ell - n + 1))
        / 2
    )
    wigner = np.sin(half) ** a * np.cos(half) ** b * eval_jacobi(ell - m, a, b, np.cos(2 * half))
    return np.asarray((2 * ell + 1) / (4 * np.pi) * norm * wigner)


def _smooth_sum(grid: Grid, spins: Spins, theta: Array) -> Array:
    """Return the sum over all ℓ, (angles, multipoles).

    Notes
    -----
    Low multipoles are summed exactly. They hand over smoothly to an integral of the Bessel
    function that d tends to, tapered where it oscillates much faster than any spectrum varies.
    Both windows are smooth, so neither rings.
    """

    def exact_share(ell: Array) -> Array:
        return np.asarray(erfc((ell - _HANDOVER) / _HANDOVER_WIDTH) / 2)

    ell = np.arange(2, int(_HANDOVER + 5 * _HANDOVER_WIDTH))
    low = ell.astype(float)
    total = (_summand(spins, ell, theta) * exact_share(low)) @ multipole_matrix(grid, low)

    taper, step = _TAPER * grid.resolution, _LN_ELL_STEP / grid.resolution
    start = np.log(_HANDOVER - 5 * _HANDOVER_WIDTH)
    nu = np.exp(np.arange(start, np.log(2 * taper / theta.min()), step))
    x = theta[:, None] * nu
    bessel, live = np.zeros_like(x), x < 2 * taper
    bessel[live] = jv(spins[0] - spins[1], x[live]) * erfc(6 * (x[live] / taper - 1)) / 2
    bessel *= np.sinc(theta / np.pi)[:, None] ** -0.5
    measure = nu**2 * step / (2 * np.pi) * (1 - exact_share(nu - 0.5))
    return np.asarray(total + (bessel * measure) @ multipole_matrix(grid, nu - 0.5))
