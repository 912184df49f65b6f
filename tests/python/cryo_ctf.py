"""Micrographs with a known CTF, from the textbook formulas alone."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Scope:
    """Lengths in angstroms; angles in degrees, from the columns' axis towards the rows'."""

    u: float = 15000
    v: float = 14000
    angle: float = 30
    phase: float = 0
    pixel: float = 1.0
    voltage: float = 300
    cs: float = 2.7
    amplitude_contrast: float = 0.07

    def defocus(self, direction):
        return (self.u + self.v) / 2 + (self.u - self.v) / 2 * np.cos(
            2 * (direction - np.radians(self.angle))
        )

    def transfer(self, kx, ky):
        volts = 1e3 * self.voltage
        wavelength = 12.2643247 / (volts * (1 + 0.978466e-6 * volts)) ** 0.5
        kk = kx**2 + ky**2
        defocus = self.defocus(np.arctan2(ky, kx))
        chi = np.pi * wavelength * kk * (defocus - 0.5e7 * self.cs * wavelength**2 * kk) + np.radians(
            self.phase
        )
        return (1 - self.amplitude_contrast**2) ** 0.5 * np.sin(chi) + self.amplitude_contrast * np.cos(chi)

    def options(self):
        return [
            *("--pixel-size", str(self.pixel), "--voltage", str(self.voltage)),
            *("--cs", str(self.cs), "--amplitude-contrast", str(self.amplitude_contrast)),
        ]


def frequencies(shape, pixel):
    return np.fft.rfftfreq(shape[1], pixel)[None, :], np.fft.fftfreq(shape[0], pixel)[:, None]


def filtered_noise(rng, shape, amplitude):
    """White noise of unit variance, with its transform multiplied by `amplitude`."""
    return np.fft.irfft2(np.fft.rfft2(rng.standard_normal(shape, np.float32)) * amplitude, shape)


def micrograph(rng, scope, shape=(1024, 1024), dose=20.0, strength=1.0, b_factor=80.0, ice=0.0, has_ctf=True):
    """Electrons counted under a random specimen, after `dose` of them per square angstrom.

    With a strength of 1 and a dose of 20, a ring at 20 A has about as much power as the noise, and one at
    5 A a thirtieth of that. `ice` is the power of a sharp ring at 3.7 A, on the same scale.
    """
    kx, ky = frequencies(shape, scope.pixel)
    k = np.hypot(kx, ky)
    power = strength * 2.4 / (1 + (k / 0.045) ** 2) * np.exp(-b_factor * k**2 / 4)
    if has_ctf:
        power = power * scope.transfer(kx, ky) ** 2
    power = power + ice * np.exp(-(((k - 1 / 3.7) / 0.004) ** 2))
    contrast = filtered_noise(rng, shape, np.sqrt(power / 20) / scope.pixel)
    return rng.poisson(dose * scope.pixel**2 * np.maximum(1 + contrast, 0)).astype(np.float32)
