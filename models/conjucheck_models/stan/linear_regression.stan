// Linear regression with known noise. The prior's precision is a multiple of the identity.
data {
  int<lower=0> N, D;
  matrix[N, D] X;
  vector[N] y;
  real<lower=0> sigma;
  vector[D] m;
  real<lower=0> precision;
}
parameters {
  vector[D] w;
}
model {
  target += normal_lpdf(w | m, inv_sqrt(precision));
  target += normal_id_glm_lpdf(y | X, 0, w, sigma);
}
