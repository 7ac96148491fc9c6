// A meta-analysis. The sampler sees theta itself, which makes a funnel with tau.
data {
  int<lower=0> N;
  vector[N] y;
  vector<lower=0>[N] sigma;
  real m;
  real<lower=0> precision, tau_scale;
}
parameters {
  real<lower=0> tau;
  real mu;
  vector[N] theta;
}
model {
  target += cauchy_lpdf(tau | 0, tau_scale) + log2();
  target += normal_lpdf(mu | m, inv_sqrt(precision));
  target += normal_lpdf(theta | mu, tau);
  target += normal_lpdf(y | theta, sigma);
}
