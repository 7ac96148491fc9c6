// Related rates of events.
data {
  int<lower=0> N;
  array[N] int<lower=0> x;
  vector<lower=0>[N] exposure;
  real<lower=0> a, b;
}
parameters {
  real<lower=0> shape, beta;
  vector<lower=0>[N] rate;
}
model {
  target += exponential_lpdf(shape | 1);
  target += gamma_lpdf(beta | a, b);
  target += gamma_lpdf(rate | shape, beta);
  target += poisson_lpmf(x | rate .* exposure);
}
