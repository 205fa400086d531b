"""Model the bicycles hired in each hour in Washington, DC, and predict every tenth day.

Usage: python bike_demand.py hour.csv. That file is in the UCI Bike Sharing data set: Fanaee-T and
Gama (2013), doi:10.1007/s13748-013-0040-3. Its weather variables are scaled to [0, 1].
"""

import sys

import pandas as pd

import plmx

hours = pd.read_csv(sys.argv[1])
hours["day"] = hours.workingday.map({0: "off", 1: "working"})
held_out = hours.dteday.factorize()[0] % 10 == 0
known, unknown = hours[~held_out], hours[held_out]

model = plmx.GAM(
    'cnt ~ yr + day + factor(weathersit) + s(hr, bs="cc", by=day) + s(mnth, bs="cc")'
    " + te(temp, hum)",
    family="negative_binomial",
    knots={"hr": (0, 24), "mnth": (0.5, 12.5)},
    # The hours of one day are alike.
    cov_type="cluster",
    cluster="dteday",
).fit(known)
print(model.summary())

forecast = model.predict_interval(unknown, level=0.9, kind="observation")
print(f"\nMean absolute error on those days: {(unknown.cnt - forecast.estimate).abs().mean():.0f}")
covered = unknown.cnt.between(forecast.lower, forecast.upper)
print(f"Hours within the 90% interval: {covered.mean():.0%}")

model.plot(["s(hr):day", "te(temp, hum)"])[0].figure.savefig("bike_demand.png", dpi=150)
print("\nSaved the effects as bike_demand.png")
