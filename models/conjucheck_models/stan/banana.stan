// A Gaussian that is bent along a parabola.
data {
  real<lower=0> scale;
  real curvature;
}
parameters {
  real x, y;
}
model {
  target += normal_lpdf(x | 0, scale);
  target += normal_lpdf(y | curvature * (square(x) - square(scale)), 1);
}
