/* Is each model better than the profile? Horizon 1, over the last 7 days that are scored. */
select target, ours.model, count(distinct service_date) as days,
       round(sqrt(avg(ours.rmse ^ 2))::numeric, 2) as rmse,
       round(sqrt(avg(profile.rmse ^ 2))::numeric, 2) as profile_rmse,
       round(avg(ours.coverage)::numeric, 2) as share_in_band
from forecast_accuracy ours
join forecast_accuracy profile using (service_date, mode, target, horizon)
where profile.model = 'profile' and horizon = 1 and mode <> 'outlook'
  and service_date > (select max(service_date) - 7 from forecast_accuracy)
group by 1, 2
order by 1, 4
